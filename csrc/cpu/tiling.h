// The tiles in which to read an input whose order in memory is not that of the result.
#pragma once

#include <algorithm>

#include "gather.h"
#include "layout.h"
#include "output.h"

namespace cann_cpu {

// A full tile has `rows` indices of the axis `dense`, and `width` consecutive elements of each. One
// with fewer rows may be wider, within the same area.
struct Tiling {
  Axis dense = kOnce;
  int64_t rows = 0, width = 0;

  int64_t area() const { return rows * width; }
  // If not, row-major order is as good.
  bool is_needed() const { return rows > 0; }
};

inline Tiling find_tiling(const Layout& layout, int64_t item, bool streamed) {
  // Transposed elements: row-major order would use only part of each line.
  if (const Axis dense = layout[densest(layout.begin(), layout.rank())];
      dense.weight > 1 && dense.stride < kCacheLine) {
    return {dense, kBandBytes / item, std::max<int64_t>(kShortestStream / item, 512)};
  }
  // Transposed runs, such as attention heads: it would use only part of each page, which is slow
  // once the input has outgrown the cache.
  if (streamed && layout[0].stride == item && layout.rank() > 2) {
    const int next = 1 + densest(layout.begin() + 1, layout.rank() - 1);
    const Axis dense = layout[next];
    const int64_t width = 2 * kShortestStream / item;
    if (next > 1 && dense.size >= 4 && dense.stride < kShortestStream && dense.weight > width) {
      return {dense, std::min<int64_t>(kPage / dense.stride, 64), width};
    }
  }
  return {};
}

}  // namespace cann_cpu
