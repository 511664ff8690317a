// The one strided copy: every op moves data that is not contiguous through here.
#pragma once

#include <cstdint>

#include "layout.h"
#include "simd.h"

namespace cann_cpu {

// The side of a transposition's tile along the input's densest axis.
constexpr int kTileBytes = 4 * kCacheLine;

// Copies elements [begin, end) of `layout`, in its order and `item` bytes each, to contiguous
// memory at `to`. `batch` is an extra, outermost axis, whose out_stride is in elements.
void gather(const char* from, const Layout& layout, int64_t item, int64_t begin, int64_t end,
            char* to, Axis batch = kOnce);

}  // namespace cann_cpu
