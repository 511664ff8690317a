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
// These are hints, which a kernel that lacks them turns down.
inline void prepare_output([[maybe_unused]] char* data, [[maybe_unused]] int64_t bytes) {
#if defined(__linux__)
  constexpr uintptr_t kPage = 4 << 10, kHugePage = 2 << 20;
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack
  const auto advise = [](uintptr_t begin, uintptr_t end, int advice) {
    if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, advice);
  };
  const uintptr_t begin = uintptr_t(data), end = begin + bytes;
  const uintptr_t huge_begin = (begin + kHugePage - 1) & -kHugePage, huge_end = end & -kHugePage;
  advise(huge_begin, huge_end, MADV_HUGEPAGE);
  // The ragged ends keep small pages, which are cheaper to fault in all at once. Below this size
  // glibc reuses memory, and they are usually there already.
  if (bytes >= 32 << 20) {
    advise(begin & -kPage, huge_begin, kPopulateWrite);
    advise(huge_end, end, kPopulateWrite);
  }
#endif
}

// Asks for the line `distance` bytes on, which need not be there. The CPU's own prefetcher starts
// afresh on every page.
CANN_INLINE void prefetch(const char* data, int64_t distance = 2048) {
  __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(data) + distance));
}

template <int kBytes>
CANN_INLINE void prefetch_ahead(const char* data) {
  for (int line = 0; line < kBytes; line += kCacheLine) prefetch(data + line);
}

}  // namespace cann_cpu
