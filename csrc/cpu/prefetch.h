// Software prefetching. Hardware prefetchers start afresh on every page, and miss large strides.
// The addresses need not be valid.
#pragma once

#include <cstdint>

#include "simd.h"

namespace cann_cpu {

constexpr int64_t kPrefetchDistance = 2048;

// Prefetches kBytes, from `distance` bytes after `data`.
template <int kBytes = kCacheLine>
CANN_INLINE void prefetch(const char* data, int64_t distance = kPrefetchDistance) {
  for (int at = 0; at < kBytes; at += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(data) + distance + at));
  }
}

// The same into L2 only, for rows whose power-of-two stride would cause conflict misses in L1.
CANN_INLINE void prefetch_to_l2(const char* data, int64_t distance, int64_t bytes) {
  const uintptr_t begin = uintptr_t(data) + distance, first = begin & -kCacheLine;
  for (uintptr_t at = 0; at < begin - first + bytes; at += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(first + at), 0, 2);
  }
}

}  // namespace cann_cpu
