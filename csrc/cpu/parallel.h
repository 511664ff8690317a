// Static partitioning of work among OpenMP threads.
#pragma once

#include <cstdint>
#include <functional>

namespace cann_cpu {

// How many parts work on `bytes` of memory is worth cutting into: 1 for small inputs.
int part_count(int64_t bytes, int threads);

// Cuts [0, count) into contiguous parts and calls `body(part, begin, end)` on each that is not
// empty, in IEEE floating-point mode. A single part runs on the calling thread alone.
void parallel_for(int64_t count, int parts, int threads,
                  const std::function<void(int, int64_t, int64_t)>& body);

}  // namespace cann_cpu
