// A range of elements is cut into boxes (rectangular sub-arrays), and each box goes to the loop for
// its kind of layout: a broadcast, a transposition, or rows. In a box, all strides are in bytes.
#include "gather.h"

#include "copy_loops.h"
#include "transpose_loops.h"

namespace cann_cpu {
namespace {

struct Box {
  int64_t unit;  // bytes that are contiguous in both the input and the output
  int rank = 0;
  Axis axes[64];

  // Whether units are single lanes of a vector, and contiguous in the output.
  bool fills_lanes() const {
    return unit <= 8 && (unit & (unit - 1)) == 0 && axes[0].out_stride == unit;
  }

  // Loops over the axes from `lowest` outwards. The axis `rows` is left to `kernel`, which gets
  // `block` indices of it at a time.
  template <class Kernel>
  void walk(char* to, const char* from, int lowest, int rows, int64_t block, Kernel kernel) const {
    const auto visit = [&](auto& self, char* target, const char* source, int axis, Axis inner) {
      if (axis < lowest) return kernel(target, source, inner);
      const Axis along = axes[axis];
      for (int64_t i = 0; i < along.size; i += axis == rows ? block : 1) {
        if (axis == rows) inner = {std::min(block, along.size - i), along.stride, along.out_stride};
        self(self, target + i * along.out_stride, source + i * along.stride, axis - 1, inner);
      }
    };
    visit(visit, to, from, rank - 1, kOnce);
  }

  // The same, with loops interchanged so that `kernel` gets an axis that amortises its call.
  template <class Kernel>
  void walk_long_axis(char* to, const char* from, int lowest, Kernel kernel) const {
    int rows = lowest;
    for (int axis = lowest + 1; axis < rank; ++axis) {
      const bool is_short = axes[rows].size < 16 && axes[rows].size * axes[rows].out_stride < 512;
      if (is_short && axes[axis].size > axes[rows].size) rows = axis;
    }
    // The axes inside `rows` come back to each block, so it has to stay in L1.
    const int64_t block =
        rows == lowest ? INT64_MAX : std::max<int64_t>(8192 / axes[rows].out_stride, 16);
    walk(to, from, lowest, rows, block, kernel);
  }
};

void copy_box(char* to, const char* from, Box& box);

// Each of the next three copies a box and returns true, if the box is of its kind.

// The innermost axis is broadcast.
bool copy_splats(char* to, const char* from, const Box& box) {
  if (!box.fills_lanes() || box.axes[0].stride != 0) return false;
  const int64_t bytes = box.axes[0].size * box.unit;
  void (*loop)(char*, const char*, Axis, int64_t) = nullptr;
  with_move_size<8>(box.unit, [&](auto unit) {
    with_move_size<kShortVectorBytes>(
        bytes, [&](auto size) { loop = splat_rows<decltype(unit)::value, decltype(size)::value>; });
  });
  box.walk_long_axis(to, from, 1, [&](char* target, const char* source, Axis rows) {
    loop(target, source, rows, bytes);
  });
  return true;
}

// The outermost axis is broadcast, and what it repeats is small.
bool copy_repeats(char* to, const char* from, Box& box) {
  const Axis outermost = box.axes[box.rank - 1];
  if (outermost.stride != 0 || outermost.out_stride >= kLongRow) return false;
  --box.rank;
  copy_box(to, from, box);
  repeat(to, outermost.out_stride, outermost.size * outermost.out_stride);
  return true;
}

// Units are smaller than a cache line, and the input's densest axis is not the output's.
bool copy_transposed(char* to, const char* from, const Box& box) {
  const int64_t unit = box.unit;
  const int dense = densest(box.axes, box.rank);
  const Axis columns = box.axes[0], rows = box.axes[dense];
  if (dense == 0 || rows.stride >= kCacheLine) return false;
  const bool in_registers = box.fills_lanes() && rows.stride == unit && rows.size * unit >= 16;
  if (in_registers && columns.size <= 4 && rows.out_stride == columns.size * unit) {
    box.walk(to, from, 1, dense, INT64_MAX, [&](char* target, const char* source, Axis all) {
      interleave(target, source, all.size, columns, unit);
    });
    return true;
  }
  if (columns.size * unit < 16 || (!in_registers && columns.stride < kCacheLine)) return false;
  const auto transpose = [&](char* target, const char* source, Axis tile_rows) {
    if (!in_registers || tile_rows.size * unit < 16) {
      return transpose_units(target, source, tile_rows, columns, unit);
    }
    with_move_size<8>(unit, [&](auto size) {
      transpose_tiles<decltype(size)::value>(target, source, tile_rows, columns);
    });
  };
  box.walk(to, from, 1, dense, kTileBytes / rows.stride, transpose);
  return true;
}

void copy_box(char* to, const char* from, Box& box) {
  if (box.rank == 0) return copy(to, from, box.unit);
  if (copy_repeats(to, from, box) || copy_splats(to, from, box) || copy_transposed(to, from, box)) {
    return;
  }
  box.walk_long_axis(to, from, 0, [&](char* target, const char* source, Axis rows) {
    copy_rows(target, source, rows, box.unit);
  });
}

struct Range {
  const Layout& layout;
  int64_t item;
  Axis batch;

  // Copies elements [begin, end) of the axes up to `axis`, which has `slab` of them in each index.
  void cut(char* to, const char* from, int axis, int64_t slab, int64_t begin, int64_t end) const {
    const int64_t stride = layout[axis].stride;
    const int64_t first = (begin + slab - 1) / slab, last = end / slab;
    const auto within = [&](int64_t index, int64_t low, int64_t high) {
      cut(to + (low - begin) * item, from + index * stride, axis - 1, slab / layout[axis - 1].size,
          low - index * slab, high - index * slab);
    };
    if (first > last) return within(last, begin, end);
    if (begin < first * slab) within(first - 1, begin, first * slab);
    if (first < last) {
      whole(to + (first * slab - begin) * item, from + first * stride, axis, last - first);
    }
    if (last * slab < end) within(last, last * slab, end);
  }

  // Copies `count` indices of the axis `top`, with everything inside them.
  void whole(char* to, const char* from, int top, int64_t count) const {
    Box box;
    box.unit = item;
    int64_t bytes = item;
    for (int axis = 0; axis <= top; ++axis) {
      const int64_t size = axis == top ? count : layout[axis].size;
      if (box.rank == 0 && layout[axis].stride == box.unit) {
        box.unit *= size;
      } else if (size > 1) {
        box.axes[box.rank++] = {size, layout[axis].stride, bytes};
      }
      bytes *= size;
    }
    if (batch.size > 1) box.axes[box.rank++] = {batch.size, batch.stride, batch.out_stride * item};
    copy_box(to, from, box);
  }
};

}  // namespace

void gather(const char* from, const Layout& layout, int64_t item, int64_t begin, int64_t end,
            char* to, Axis batch) {
  const int top = layout.rank() - 1;
  Range{layout, item, batch}.cut(to, from, top, layout.count() / layout[top].size, begin, end);
}

}  // namespace cann_cpu
