// Sharing work among threads.
#pragma once

#include <cstdint>
#include <functional>

#include "simd.h"

namespace cann_cpu {

// How many parts work on `bytes` of memory is worth cutting into: 1 for small inputs.
int part_count(int64_t bytes, int threads);

// Where a range this long may be cut: long ones at multiples of a line, whatever an element's size.
inline int64_t grain_for(int64_t count) { return count >= 64 * kCacheLine ? kCacheLine : 1; }

// Cuts [0, count) into consecutive parts and calls `body(part, begin, end)` on each that is not
// empty, in IEEE floating-point mode. A single part runs on the calling thread alone.
void parallel_for(int64_t count, int parts, int threads,
                  const std::function<void(int, int64_t, int64_t)>& body);

}  // namespace cann_cpu
