#include "div_loops.h"
#include "kernels.h"
#include "parallel.h"
#include "spans.h"

namespace cann_cpu {
namespace {

struct Loops {
  void (*by_elements)(const char* x, const char* divisor, int64_t count, char* out);
  void (*by_rows)(const char* x, const char* divisor, Axis rows, int64_t width, char* out);
  void (*by_runs)(const char* x, Axis runs, int64_t width, const char* divisor, int64_t pitch,
                  char* out);
  int64_t block, shortest_row, out_item;
  // Null for mixed dtypes.
  decltype(by_elements) streaming = nullptr;
  decltype(by_rows) streaming_rows = nullptr;
};

Loops loops_for(DType x, DType divisor, DType out) {
  Loops loops{};
  with_float_type(x, [&](auto a) {
    with_float_type(divisor, [&](auto b) {
      with_float_type(out, [&](auto result) {
        using Chosen = Division<decltype(a), decltype(b), decltype(result)>;
        loops = {Chosen::template by_elements<false>,
                 Chosen::template by_rows<false>,
                 Chosen::by_runs,
                 Chosen::kBlock,
                 Chosen::kShortestRow,
                 sizeof result};
        if constexpr (Chosen::kOneDType) {
          loops.streaming = Chosen::template by_elements<true>;
          loops.streaming_rows = Chosen::template by_rows<true>;
        }
      });
    });
  });
  return loops;
}

// The divisor as a view with the shape of x: a dim of 6 tiled by 2 is 3 repeats, at stride 0, of 2.
Layout tiled(const Input& divisor, const std::vector<int64_t>& shape) {
  Layout layout;
  size_t own = divisor.shape.size();
  for (size_t dim = shape.size(); dim-- > 0;) {
    int64_t period = 1;
    if (own > 0) {
      period = divisor.shape[--own];
      layout.wrap(period, divisor.strides[own] * divisor.item);
    }
    layout.wrap(shape[dim] / period, 0);
  }
  return layout;
}

// A call as one thread sees it. Each way of dividing takes the elements in [begin, end).
struct Call {
  const Input &x, &divisor;
  const Layout &x_layout, &tiles;
  const Loops& loops;
  char* const out;
  const bool streamed;

  void divide(int64_t begin, int64_t end) const {
    if (suits_rows()) return by_rows(begin, end);
    if (suits_runs()) return by_runs(begin, end);
    by_elements(begin, end);
  }

  void by_elements(int64_t begin, int64_t end) const {
    if (begin == end) return;
    const auto loop = streamed ? loops.streaming : loops.by_elements;
    Reader a(x.data, x_layout, x.item, streamed), b(divisor.data, tiles, divisor.item, streamed);
    for_each_span<2>({&a, &b}, begin, end, [&](int64_t position, int64_t count, auto data) {
      loop(data[0], data[1], count, out + position * loops.out_item);
    });
  }

  // Where one divisor serves a whole row, it stays in a register. The rows along the next axis have
  // to pay for starting the loop, and a small tile is better spread out once by a Reader.
  bool suits_rows() const {
    if (tiles[0].stride != 0 || x_layout.rank() > 1 || x_layout[0].stride != x.item) return false;
    const int64_t width = tiles[0].size, bytes = width * row_axis().size * x.item;
    const bool repeats = tiles.rank() == 3 && tiles[2].stride == 0;
    return width >= loops.shortest_row && bytes >= (repeats ? 4096 : 512);
  }

  Axis row_axis() const { return tiles.rank() > 1 ? tiles[1] : kOnce; }

  void by_rows(int64_t begin, int64_t end) const {
    const int64_t width = tiles[0].size, first = (begin + width - 1) / width, last = end / width;
    if (first >= last) return by_elements(begin, end);
    const Axis across = row_axis();
    const bool can_stream = streamed && width * loops.out_item >= kShortestStream;
    const auto loop = can_stream ? loops.streaming_rows : loops.by_rows;
    by_elements(begin, first * width);
    for (int64_t row = first; row < last;) {
      const Axis rows{std::min(last - row, across.size - row % across.size), across.stride, 0};
      const int64_t position = row * width;
      loop(x.data + position * x.item, divisor.data + Cursor(tiles, position).offset(), rows, width,
           out + position * loops.out_item);
      row += rows.size;
    }
    by_elements(last * width, end);
  }

  // Short runs of x are divided where they lie, so that the divider works while more are fetched.
  // They have to fill most of a block, and be enough to pay for starting the loop. They are too
  // short to stream.
  bool suits_runs() const {
    if (x_layout.rank() == 1 || x_layout[0].stride != x.item) return false;
    const int64_t width = x_layout[0].size, bytes = width * x.item;
    return 2 * width > loops.block && bytes < kShortestStream && x_layout[1].stride > bytes &&
           x_layout[1].size * bytes >= 4 * kLookahead;
  }

  void by_runs(int64_t begin, int64_t end) const {
    const int64_t width = x_layout[0].size;
    const Axis outermost = tiles[tiles.rank() - 1];
    if (outermost.stride == 0 && width % outermost.weight == 0) {
      // With a block to spare, which the loop may read.
      std::vector<char> shared((width + loops.block) * divisor.item);
      gather(divisor.data, tiles, divisor.item, 0, width, shared.data());
      return divide_runs(begin, end, shared.data(), /*are_shared=*/true);
    }
    const auto divide_span = [&](int64_t first, int64_t count, auto data) {
      divide_runs(first, first + count, data[0], /*are_shared=*/false);
    };
    Reader reader(divisor.data, tiles, divisor.item);
    for_each_span<1>({&reader}, begin, end, divide_span, width);
  }

  // `divisors` are one run's worth that all runs share, or else those of [begin, end).
  void divide_runs(int64_t begin, int64_t end, const char* divisors, bool are_shared) const {
    const int64_t width = x_layout[0].size, pitch = are_shared ? 0 : width * divisor.item;
    const Axis across = x_layout[1];
    for (int64_t position = begin; position < end;) {
      const int64_t column = position % width;
      const char* const a = x.data + Cursor(x_layout, position).offset();
      const char* const b = divisors + (are_shared ? column : position - begin) * divisor.item;
      char* const to = out + position * loops.out_item;
      if (const int64_t part = std::min(width - column, end - position); part < width) {
        loops.by_elements(a, b, part, to);
        position += part;
      } else {
        const int64_t runs =
            std::min((end - position) / width, across.size - position / width % across.size);
        loops.by_runs(a, {runs, across.stride, 0}, width, b, pitch, to);
        position += runs * width;
      }
    }
  }
};

}  // namespace

void div(const Input& x, const Input& divisor, char* out, DType out_dtype, int threads) {
  const int64_t total = x.numel();
  if (total == 0) return;
  const Loops loops = loops_for(x.dtype, divisor.dtype, out_dtype);
  const int64_t traffic = total * (x.item + loops.out_item) + divisor.numel() * divisor.item;
  const double share = prepare_output(out, total * loops.out_item, traffic, threads);
  const Layout x_layout(x), tiles = tiled(divisor, x.shape);
  parallel_write(total, loops.streaming ? share : 0, part_count(traffic, threads), threads,
                 [&](int64_t begin, int64_t end, bool streamed) {
                   Call{x, divisor, x_layout, tiles, loops, out, streamed}.divide(begin, end);
                 });
}

}  // namespace cann_cpu
