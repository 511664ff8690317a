// The sizes and strides of a non-empty tensor, with adjacent axes coalesced where possible.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels.h"

namespace cann_cpu {

struct Axis {
  int64_t size;
  int64_t stride;      // bytes from one element of the input to the next
  int64_t out_stride;  // the same in the output, in elements unless noted
};

// An axis of one index.
constexpr Axis kOnce{1, 0, 0};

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

  // Adds an axis outside the others, coalesced with the outermost if it continues it.
  void wrap(Axis axis) {
    if (axis.size == 1) return;
    Axis& last = axes_[rank_ - 1];
    if (count_ == 1) {
      last = axis;
    } else if (axis.stride == last.stride * last.size &&
               axis.out_stride == last.out_stride * last.size) {
      last.size *= axis.size;
    } else {
      axes_[rank_++] = axis;
    }
    count_ *= axis.size;
  }

  // The same, for an output that is in this layout's order.
  void wrap(int64_t size, int64_t stride) { wrap({size, stride, count_}); }

  int rank() const { return rank_; }
  int64_t count() const { return count_; }
  const Axis& operator[](int axis) const { return axes_[axis]; }
  const Axis* begin() const { return axes_; }
  const Axis* end() const { return axes_ + rank_; }

 private:
  // Each axis at least doubles a count that fits in 63 bits.
  Axis axes_[63];
  int rank_ = 1;
  int64_t count_ = 1;
};

// A multi-index into a layout. Advancing it takes no division, which would dominate short runs.
class Cursor {
 public:
  Cursor(const Layout& layout, int64_t element) : layout_(layout) { seek(element); }

  int64_t element() const { return element_; }    // its number, in the layout's order
  int64_t offset() const { return offset_; }      // in the input
  int64_t position() const { return position_; }  // in the output
  int64_t left_in_run() const { return layout_[0].size - index_[0]; }

  void seek(int64_t element) {
    element_ = element;
    offset_ = position_ = 0;
    for (int axis = 0; axis < layout_.rank(); ++axis) {
      index_[axis] = 0;
      if (element == 0) continue;
      step(axis, element % layout_[axis].size);
      element /= layout_[axis].size;
    }
  }

  // By at most left_in_run() elements.
  void advance(int64_t count) {
    element_ += count;
    step(0, count);
    for (int axis = 1; axis < layout_.rank() && index_[axis - 1] == layout_[axis - 1].size;
         ++axis) {
      step(axis - 1, -layout_[axis - 1].size);
      step(axis, 1);
    }
  }

 private:
  void step(int axis, int64_t count) {
    index_[axis] += count;
    offset_ += count * layout_[axis].stride;
    position_ += count * layout_[axis].out_stride;
  }

  const Layout& layout_;
  int64_t element_, offset_, position_, index_[63];
};

// Consecutive elements along a layout's innermost axis.
struct Run {
  int64_t offset, position, count;
};

// Calls `body(run, done)` over `count` elements from `first`; `done` counts those before the run.
template <class Body>
void for_each_run(const Layout& layout, int64_t first, int64_t count, Body body) {
  Cursor cursor(layout, first);
  for (int64_t done = 0; done < count;) {
    const int64_t length = std::min(cursor.left_in_run(), count - done);
    body(Run{cursor.offset(), cursor.position(), length}, done);
    cursor.advance(length);
    done += length;
  }
}

}  // namespace cann_cpu
