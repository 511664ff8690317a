// The one strided copy: every op moves data that is not contiguous through here.
#pragma once

#include <cstdint>

#include "layout.h"
#include "simd.h"

namespace cann_cpu {

// How much of the input's densest axis a transposition takes at a time.
constexpr int kBandBytes = 4 * kCacheLine;

// Copies elements [begin, end) of `layout`, in its order and `item` bytes each, to consecutive
// places from `to`. `batch` repeats that, with its weight counted in elements of `to`.
void gather(const char* from, const Layout& layout, int64_t item, int64_t begin, int64_t end,
            char* to, Axis batch = kOnce);

}  // namespace cann_cpu
