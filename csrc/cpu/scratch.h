// Scratch space, and prefetching.
#pragma once

#include <cstdint>
#include <memory>

#include "simd.h"

namespace cann_cpu {

// Uninitialised memory that starts on a cache line.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : bytes_(count > 0 ? new char[count * sizeof(T) + kCacheLine] : nullptr) {}

  T* get() const {
    return reinterpret_cast<T*>(bytes_.get() + -uintptr_t(bytes_.get()) % kCacheLine);
  }

 private:
  std::unique_ptr<char[]> bytes_;
};

constexpr int64_t kLookahead = 2048;

// Asks for the line `distance` bytes on, which need not be there. The CPU's own prefetcher starts
// afresh on every page.
CANN_INLINE void prefetch(const char* data, int64_t distance = kLookahead) {
  __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(data) + distance));
}

// Asks for every line of a stretch `distance` bytes on, but only into the second cache: rows that
// are a power of two apart would evict each other from the first.
CANN_INLINE void prefetch_stretch(const char* data, int64_t distance, int64_t bytes) {
  const uintptr_t begin = uintptr_t(data) + distance, first = begin & -kCacheLine;
  for (uintptr_t at = 0; at < begin - first + bytes; at += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(first + at), 0, 2);
  }
}

template <int kBytes>
CANN_INLINE void prefetch_ahead(const char* data, int64_t distance = kLookahead) {
  for (int line = 0; line < kBytes; line += kCacheLine) prefetch(data + line, distance);
}

}  // namespace cann_cpu
