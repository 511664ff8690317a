#include "div_loops.h"
#include "huge_pages.h"
#include "kernels.h"
#include "parallel.h"
#include "spans.h"

namespace cann_cpu {
namespace {

struct Loops {
  void (*by_elements)(const char* x, const char* divisor, int64_t count, char* out);
  void (*by_rows)(const char* x, const char* divisor, Axis rows, int64_t width, char* out);
  int64_t shortest_row, out_item;
};

Loops loops_for(DType x, DType divisor, DType out) {
  Loops loops{};
  with_float_type(x, [&](auto a) {
    with_float_type(divisor, [&](auto b) {
      with_float_type(out, [&](auto result) {
        using Chosen = Division<decltype(a), decltype(b), decltype(result)>;
        loops = {Chosen::by_elements, Chosen::by_rows, Chosen::kShortestRow, sizeof result};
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

// Both ways of dividing take the elements in [begin, end).
struct Call {
  const Input &x, &divisor;
  const Layout &x_layout, &tiles;
  const Loops& loops;
  char* const out;

  void by_elements(int64_t begin, int64_t end) const {
    if (begin == end) return;
    Reader a(x.data, x_layout, x.item), b(divisor.data, tiles, divisor.item);
    for_each_span<2>({&a, &b}, begin, end, [&](int64_t position, int64_t count, auto data) {
      loops.by_elements(data[0], data[1], count, out + position * loops.out_item);
    });
  }

  // Where one divisor serves a whole row, it stays in a register. The rows along the next axis have
  // to amortise the call, and a small tile is better expanded once into a Reader's buffer.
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
    by_elements(begin, first * width);
    for (int64_t row = first; row < last;) {
      const Axis rows{std::min(last - row, across.size - row % across.size), across.stride, 0};
      const int64_t position = row * width;
      loops.by_rows(x.data + position * x.item, divisor.data + Cursor(tiles, position).offset(),
                    rows, width, out + position * loops.out_item);
      row += rows.size;
    }
    by_elements(last * width, end);
  }
};

}  // namespace

void div(const Input& x, const Input& divisor, char* out, DType out_dtype, int threads) {
  const int64_t total = x.numel();
  if (total == 0) return;
  const Loops loops = loops_for(x.dtype, divisor.dtype, out_dtype);
  const int64_t traffic = total * (x.item + loops.out_item) + divisor.numel() * divisor.item;
  advise_huge_pages(out, total * loops.out_item);
  const Layout x_layout(x), tiles = tiled(divisor, x.shape);
  const Call call{x, divisor, x_layout, tiles, loops, out};
  parallel_for(total, part_count(traffic, threads), threads, [&](int, int64_t begin, int64_t end) {
    call.suits_rows() ? call.by_rows(begin, end) : call.by_elements(begin, end);
  });
}

}  // namespace cann_cpu
