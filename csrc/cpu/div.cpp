#include "div_loops.h"
#include "kernels.h"
#include "parallel.h"
#include "spans.h"

namespace cann_cpu {
namespace {

struct Loops {
  void (*by_elements)(const char* x, const char* divisor, int64_t count, char* out);
  void (*by_rows)(const char* x, const char* divisor, Axis rows, int64_t width, char* out);
  void (*by_runs)(const char* x, Axis runs, int64_t width, const char* divisor, char* out);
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
        loops = {Chosen::by_elements, Chosen::by_rows,      Chosen::by_runs,
                 Chosen::kBlock,      Chosen::kShortestRow, sizeof result};
        if constexpr (Chosen::kOneDType) {
          loops.streaming = Chosen::streaming;
          loops.streaming_rows = Chosen::streaming_rows;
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

// One call. Each way of dividing takes the elements in [begin, end).
struct Call {
  const Input &x, &divisor;
  const Layout x_layout, tiles;
  const Loops loops;
  char* const out;
  const bool streamed;

  void by_elements(int64_t begin, int64_t end) const {
    if (begin == end) return;
    const auto loop = streamed ? loops.streaming : loops.by_elements;
    Reader a(x.data, x_layout, x.item, streamed), b(divisor.data, tiles, divisor.item, streamed);
    for_each_span<2>({&a, &b}, begin, end, [&](int64_t position, int64_t count, auto data) {
      loop(data[0], data[1], count, out + position * loops.out_item);
    });
  }

  // Where one divisor serves a whole row, it stays in a register.
  bool suits_rows() const {
    return tiles[0].stride == 0 && tiles[0].size >= loops.shortest_row && x_layout.rank() == 1 &&
           x_layout[0].stride == x.item;
  }

  void by_rows(int64_t begin, int64_t end) const {
    const int64_t width = tiles[0].size, first = (begin + width - 1) / width, last = end / width;
    if (first >= last) return by_elements(begin, end);
    const Axis across = tiles.rank() > 1 ? tiles[1] : kOnce;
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
    const Axis across = x_layout[1];
    const auto divide_span = [&](int64_t first, int64_t count, auto data) {
      for (int64_t position = first, stop = first + count; position < stop;) {
        const Cursor cursor(x_layout, position);
        const char* const a = x.data + cursor.offset();
        const char* const b = data[0] + (position - first) * divisor.item;
        char* const to = out + position * loops.out_item;
        if (const int64_t part = std::min(cursor.left_in_run(), stop - position); part < width) {
          loops.by_elements(a, b, part, to);
          position += part;
        } else {
          const int64_t runs =
              std::min((stop - position) / width, across.size - position / width % across.size);
          loops.by_runs(a, {runs, across.stride, 0}, width, b, to);
          position += runs * width;
        }
      }
    };
    Reader reader(divisor.data, tiles, divisor.item);
    for_each_span<1>({&reader}, begin, end, divide_span, width);
  }
};

}  // namespace

void div(const Input& x, const Input& divisor, char* out, DType out_dtype, int threads) {
  const int64_t total = x.numel();
  if (total == 0) return;
  const Loops loops = loops_for(x.dtype, divisor.dtype, out_dtype);
  const int64_t traffic = total * (x.item + loops.out_item) + divisor.numel() * divisor.item;
  const bool streamed =
      prepare_output(out, total * loops.out_item, traffic, threads) && loops.streaming;
  const Call call{x, divisor, Layout(x), tiled(divisor, x.shape), loops, out, streamed};
  const auto way = call.suits_rows()   ? &Call::by_rows
                   : call.suits_runs() ? &Call::by_runs
                                       : &Call::by_elements;
  parallel_for(total, part_count(traffic, threads), threads,
               [&](int, int64_t begin, int64_t end) { (call.*way)(begin, end); });
}

}  // namespace cann_cpu
