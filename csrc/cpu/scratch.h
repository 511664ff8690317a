// Scratch space, and hints to the memory system.
#pragma once

#include <sys/mman.h>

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

// Page faults dominate the time to write a large, fresh output; huge pages take 512 times fewer.
inline void prefer_huge_pages([[maybe_unused]] char* data, [[maybe_unused]] int64_t bytes) {
#if defined(MADV_HUGEPAGE)
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t begin = (uintptr_t(data) + kHugePage - 1) & -kHugePage;
  const uintptr_t end = (uintptr_t(data) + bytes) & -kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

// Asks for the line `distance` bytes on, which need not be there.
CANN_INLINE void prefetch(const char* data, int64_t distance) {
  __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(data) + distance));
}

}  // namespace cann_cpu
