// A range of elements is cut into boxes, and each box goes to the loop that suits its kind of
// layout: repeats, splats, a transposition, or rows. In a box, weights are bytes of the output.
#include "gather.h"

#include "copy_loops.h"
#include "transpose_loops.h"

namespace cann_cpu {
namespace {

// Lines that are a multiple of this apart are slow to write in step on AMD's cores.
constexpr int64_t kConflictBytes = 256 << 20;
// A row of this size stays in the first cache while its copies pass through.
constexpr int64_t kHeldRow = 8192;
constexpr int64_t kMostInterleavedRuns = 128;
// Fewer do not pay for starting the loop.
constexpr int64_t kFewestInterleavedRows = 8;

struct Box {
  int64_t unit;  // bytes that are consecutive in both the input and the output
  int rank = 0;
  Axis axes[64];

  Axis outermost() const { return axes[rank - 1]; }
  // Whether units are single lanes of a vector, and consecutive in the output.
  bool fills_lanes() const {
    return unit <= 8 && (unit & (unit - 1)) == 0 && axes[0].weight == unit;
  }

  // Visits every index of the axes from `lowest` outwards, except that the axis `rows` goes to
  // `kernel` whole, or `chunk` indices at a time.
  template <class Kernel>
  void walk(char* to, const char* from, int lowest, int rows, int64_t chunk, Kernel kernel) const {
    const auto visit = [&](auto& self, char* target, const char* source, int axis, Axis band) {
      if (axis < lowest) return kernel(target, source, band);
      const Axis along = axes[axis];
      for (int64_t i = 0; i < along.size; i += axis == rows ? chunk : 1) {
        if (axis == rows) band = {std::min(chunk, along.size - i), along.stride, along.weight};
        self(self, target + i * along.weight, source + i * along.stride, axis - 1, band);
      }
    };
    visit(visit, to, from, rank - 1, kOnce);
  }

  // Walks with `rows` as an axis that is long enough to pay for starting a loop.
  template <class Kernel>
  void walk_long_axis(char* to, const char* from, int lowest, Kernel kernel) const {
    int rows = lowest;
    for (int axis = lowest + 1; axis < rank; ++axis) {
      const bool is_short = axes[rows].size < 16 && axes[rows].size * axes[rows].weight < 512;
      if (is_short && axes[axis].size > axes[rows].size) rows = axis;
    }
    // The axes inside `rows` come back to each chunk, so it has to stay in the cache.
    const int64_t chunk =
        rows == lowest ? INT64_MAX : std::max<int64_t>(8192 / axes[rows].weight, 16);
    walk(to, from, lowest, rows, chunk, kernel);
  }
};

void copy_box(char* to, const char* from, Box& box);

// Each of the next three copies a box and returns true, if the box is of its kind.

// Copies that span kConflictBytes may be a multiple of it apart, and so go one after another. Those
// that are nearer than a strand's length are only ever written in step with their neighbours.
bool copy_distant_repeats(char* to, const char* from, Box& box) {
  Axis* const end = box.axes + box.rank;
  Axis* const found = std::find_if(box.axes, end, [](const Axis& axis) {
    return axis.stride == 0 && axis.weight > kLongestStrand &&
           axis.size * axis.weight > kConflictBytes;
  });
  if (found == end) return false;
  const Axis copies = *found;
  std::copy(found + 1, end, found);
  --box.rank;
  for (int64_t i = 0; i < copies.size; ++i) {
    Box one = box;
    copy_box(to + i * copies.weight, from, one);
  }
  return true;
}

// A small whole that repeats, or elements that do. It may also take on only the first rows of a
// box, and then leaves the rest in its arguments.
bool copy_small_repeats(char*& to, const char*& from, Box& box) {
  const int64_t unit = box.unit;
  const Axis columns = box.axes[0];
  const bool splats = box.fills_lanes() && columns.stride == 0;
  if (const Axis whole = box.outermost();
      whole.stride == 0 && whole.weight < kLongRun && !(splats && box.rank == 1)) {
    --box.rank;
    copy_box(to, from, box);
    repeat(to, whole.weight, whole.size * whole.weight);
    return true;
  }
  if (Axis& rows = box.axes[1]; box.rank == 2 && columns.stride == 0 &&
                                rows.weight == columns.size * unit &&
                                !(splats && has_own_splat(rows, unit, rows.weight))) {
    const int64_t done = shuffle_rows(to, from, rows, unit);
    to += done * rows.weight;
    from += done * rows.stride;
    rows.size -= done;
  }
  if (!splats) return false;
  box.walk_long_axis(to, from, 1, [&](char* target, const char* source, Axis rows) {
    splat_rows(target, source, rows, unit, columns.size * unit);
  });
  return true;
}

// Units of less than a line, whose densest axis is not the result's.
bool copy_transposed(char* to, const char* from, const Box& box) {
  const int64_t unit = box.unit;
  const Axis columns = box.axes[0];
  const int dense = densest(box.axes, box.rank);
  const int64_t stride = box.axes[dense].stride;
  if (dense == 1 && box.fills_lanes() && columns.size <= kMostInterleavedColumns) {
    if (box.axes[1].size < kFewestInterleavedRows) return false;
    Interleaver loop = nullptr;
    with_move_size<8>(unit, [&](auto lane) {
      loop = find_interleaver<decltype(lane)::value>(box.axes[1], columns.size);
    });
    if (loop != nullptr) {
      box.walk(to, from, 1, 1, INT64_MAX, [&](char* target, const char* source, Axis rows) {
        loop(target, source, rows, columns);
      });
      return true;
    }
  }
  if (dense == 0 || stride >= kCacheLine || columns.size * unit < 16) return false;
  const bool in_registers =
      box.fills_lanes() && stride == unit && box.axes[dense].size * unit >= 16;
  if (!in_registers && columns.stride < kCacheLine) return false;
  const auto band = [&](char* target, const char* source, Axis rows) {
    if (!in_registers || rows.size * unit < 16)
      return copy_band(target, source, rows, columns, unit);
    with_move_size<8>(unit, [&](auto lane) {
      transpose_band<decltype(lane)::value>(target, source, rows, columns);
    });
  };
  box.walk(to, from, 1, dense, kBandBytes / stride, band);
  return true;
}

// Any box, a unit at a time. What is left to choose is the order.
void copy_units(char* to, const char* from, Box& box) {
  const int64_t unit = box.unit;
  const Axis columns = box.axes[0], outermost = box.outermost();
  if (kPrefersOneStream && columns.stride == 0 && unit >= kLongRun && unit <= kHeldRow) {
    return box.walk(to, from, 1, 1, INT64_MAX, [&](char* target, const char* source, Axis rows) {
      repeat_in_order(target, source, rows, columns, unit);
    });
  }
  // Several copies of a long run, or of many rows, are written in step, and so share each fetch.
  if (columns.stride == 0 && unit >= kShortestStrand) {
    const bool as_strands = columns.size >= kStrands && unit <= kLongestStrand;
    return box.walk(to, from, 0, 0, INT64_MAX, [&](char* target, const char* source, Axis copies) {
      as_strands ? copy_rows(target, source, copies, unit)
                 : fan_out(target, source, kOnce, copies, unit);
    });
  }
  if (outermost.stride == 0 && unit >= kShortVectorBytes && box.rank > 1 &&
      outermost.weight >= 2 * kShortestStrand) {
    --box.rank;
    return box.walk_long_axis(to, from, 0, [&](char* target, const char* source, Axis rows) {
      fan_out(target, source, rows, outermost, unit);
    });
  }
  // A few rows, such as fill a reader's buffer. Those after them will be wanted next.
  if (box.rank == 1 && unit >= kShortVectorBytes && columns.stride > unit &&
      columns.size * unit < kStrands * kShortestStrand) {
    return copy_scattered_rows(to, from, columns, unit, (kLookahead / unit + 1) * columns.stride);
  }
  // Short runs from a few places that are far apart, as when attention heads are merged.
  if (densest(box.axes, box.rank) == 1 && unit >= kShortVectorBytes && unit < kLongRun &&
      columns.size <= kMostInterleavedRuns && columns.stride >= kStrands * kShortestStrand) {
    return box.walk(to, from, 1, 1, INT64_MAX, [&](char* target, const char* source, Axis rows) {
      interleave_runs(target, source, rows, columns, unit);
    });
  }
  // Where the innermost axis is too short to be cut into strands, the next one is.
  if (unit >= kShortVectorBytes && box.rank > 1 && box.axes[1].size >= kStrands &&
      columns.size * unit < kLongestStrand) {
    return box.walk(to, from, 2, 1, 1, [&](char* target, const char* source, Axis) {
      copy_wide_rows(target, source, box.axes[1], columns, unit);
    });
  }
  box.walk_long_axis(to, from, 0, [&](char* target, const char* source, Axis rows) {
    copy_rows(target, source, rows, unit);
  });
}

void copy_box(char* to, const char* from, Box& box) {
  if (box.rank == 0) return copy(to, from, box.unit);
  if (copy_distant_repeats(to, from, box) || copy_small_repeats(to, from, box) ||
      copy_transposed(to, from, box)) {
    return;
  }
  copy_units(to, from, box);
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
    if (batch.size > 1) box.axes[box.rank++] = {batch.size, batch.stride, batch.weight * item};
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
