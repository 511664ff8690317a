// Memory-level parallelism. The hardware prefetcher keeps only a few cache lines in flight for each
// sequential stream of addresses, so a loop that advances through several at once is faster.
#pragma once

#include <algorithm>
#include <cstdint>

#include "simd.h"

namespace cann_cpu {

constexpr int kStreams = 4;

// Visits each of `total` rows, of `bytes` each, once. A call `body(first, distance, count)` stands
// for `count` rows that are `distance` apart: kStreams of them, or for the remainder 1.
template <class Body>
CANN_INLINE void in_streams(int64_t total, int64_t bytes, Body body) {
  // Together the streams span one huge page, which is in the cache if Linux has just zeroed it.
  const int64_t longest = std::max<int64_t>(kHugePage / kStreams / bytes, 1);
  int64_t done = 0;
  while (const int64_t length = std::min((total - done) / kStreams, longest)) {
    for (int64_t row = done; row < done + length; ++row) body(row, length, Constant<kStreams>{});
    done += kStreams * length;
  }
  for (; done < total; ++done) body(done, 0, Constant<1>{});
}

}  // namespace cann_cpu
