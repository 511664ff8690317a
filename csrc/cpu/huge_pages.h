// Page faults dominate writing a large, newly allocated result. Huge pages take 512 times fewer.
#pragma once

#include <sys/mman.h>

#include <cstdint>

#include "simd.h"

namespace cann_cpu {

// Asks Linux for transparent huge pages. This is a hint, so a refusal is no error.
inline void advise_huge_pages([[maybe_unused]] char* data, [[maybe_unused]] int64_t bytes) {
#if defined(__linux__)
  const uintptr_t begin = (uintptr_t(data) + kHugePage - 1) & -kHugePage;
  const uintptr_t end = (uintptr_t(data) + bytes) & -kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

}  // namespace cann_cpu
