// The shape of a non-empty strided tensor, with as few axes as describe it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels.h"

namespace cann_cpu {

struct Axis {
  int64_t size;
  int64_t stride;  // bytes from one element of the input to the next
  int64_t weight;  // and how far apart they are in the result
};

// The axis with the smallest stride, leaving out outer ones that the input is broadcast along.
inline int densest(const Axis* axes, int rank) {
  int best = 0;
  for (int axis = 1; axis < rank; ++axis) {
    if (axes[axis].stride != 0 && axes[axis].stride < axes[best].stride) best = axis;
  }
  return best;
}

// Axes run from the innermost outwards. There is always one, and none has size 1 unless it is
// alone.
class Layout {
 public:
  Layout() { axes_[0] = {1, 0, 1}; }

  // The input's elements in row-major order.
  explicit Layout(const Input& x) : Layout() {
    for (size_t dim = x.shape.size(); dim-- > 0;) wrap(x.shape[dim], x.strides[dim] * x.item);
  }

  Layout(const Layout& other) : rank_(other.rank_), count_(other.count_) {
    std::copy(other.begin(), other.end(), axes_);
  }
  Layout& operator=(const Layout&) = delete;

  // Adds an axis outside the others, merged with the outermost if it continues it.
  void wrap(Axis axis) {
    if (axis.size == 1) return;
    Axis& last = axes_[rank_ - 1];
    if (count_ == 1) {
      last = axis;
    } else if (axis.stride == last.stride * last.size && axis.weight == last.weight * last.size) {
      last.size *= axis.size;
    } else {
      axes_[rank_++] = axis;
    }
    count_ *= axis.size;
  }

  // The same, for a result that is in this layout's order.
  void wrap(int64_t size, int64_t stride) { wrap({size, stride, count_}); }

  int rank() const { return rank_; }
  int64_t count() const { return count_; }
  const Axis& operator[](int axis) const { return axes_[axis]; }
  const Axis* begin() const { return axes_; }
  const Axis* end() const { return axes_ + rank_; }

  // Consecutive elements along the innermost axis.
  struct Run {
    int64_t offset;    // of the first, in the input
    int64_t position;  // of the first, in the result
    int64_t count;
  };

  // The run from the element numbered `first` to the end of its axis.
  Run run_at(int64_t first) const {
    Run run{0, 0, 0};
    for (int axis = 0; axis < rank_; ++axis) {
      const int64_t index = axis + 1 < rank_ ? first % axes_[axis].size : first;
      if (axis + 1 < rank_) first /= axes_[axis].size;
      if (axis == 0) run.count = axes_[0].size - index;
      run.offset += index * axes_[axis].stride;
      run.position += index * axes_[axis].weight;
    }
    return run;
  }

  // Calls `body(run, done)` over `count` elements from `first`; `done` counts those before the run.
  template <class Body>
  void for_each_run(int64_t first, int64_t count, Body body) const {
    const Axis next = rank_ > 1 ? axes_[1] : Axis{1, 0, 0};
    for (int64_t done = 0; done < count;) {
      // Dividing is slow, so step along the next axis for as long as it lasts.
      const Run found = run_at(first + done);
      int64_t skip = axes_[0].size - found.count;
      Run row{found.offset - skip * axes_[0].stride, found.position - skip * axes_[0].weight, 0};
      int64_t rows = next.size - (first + done) / axes_[0].size % next.size;
      for (; rows > 0 && done < count; --rows, skip = 0) {
        const int64_t length = std::min(axes_[0].size - skip, count - done);
        body(
            Run{row.offset + skip * axes_[0].stride, row.position + skip * axes_[0].weight, length},
            done);
        done += length;
        row.offset += next.stride;
        row.position += next.weight;
      }
    }
  }

 private:
  // Each axis at least doubles a count that fits in 63 bits.
  Axis axes_[63];
  int rank_ = 1;
  int64_t count_ = 1;
};

}  // namespace cann_cpu
