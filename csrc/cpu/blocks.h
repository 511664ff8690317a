// Running one step of an elementwise op, which handles a block of elements, over a contiguous span.
#pragma once

#include <algorithm>
#include <array>

#include "prefetch.h"
#include "simd.h"

namespace cann_cpu {

// Calls `step(out, in...)` on blocks of kBlock elements until `count` are done. The last block
// overlaps the one before; a span shorter than a block is padded with zeros.
template <int kBlock, int kOutItem, int... kItems, class Step, class... Pointers>
CANN_INLINE void for_each_block(int64_t count, Step step, char* out, Pointers... in) {
  if (count >= kBlock) {
    // An unrolled iteration reads this much of each input, as many vectors as registers allow.
    constexpr int kRead = (kVectorBytes == kCacheLine ? 4 : 2) * kCacheLine;
    constexpr int kStride = std::max(kBlock, kRead / std::max({kItems...}));
    int64_t i = 0;
    for (; i + kStride <= count; i += kStride) {
      // Loops on wide elements are bound by memory bandwidth, and prefetching only slows them.
      if (std::min({kOutItem, kItems...}) < 4) {
        (prefetch<kStride * kItems>(in + i * kItems), ...);
        // A store of a whole cache line does not wait for its old contents.
        if (kVectorBytes < kCacheLine) prefetch<kStride * kOutItem>(out + i * kOutItem);
      }
      // All loads come before the stores, to avoid 4K aliasing: the allocator often puts a result
      // just after its input, modulo the page size.
      char results[kStride * kOutItem];
#pragma GCC unroll 16
      for (int j = 0; j < kStride; j += kBlock)
        step(results + j * kOutItem, in + (i + j) * kItems...);
      constexpr int kMove = std::min(kBlock * kOutItem, kVectorBytes);
#pragma GCC unroll 16
      for (int j = 0; j < kStride * kOutItem; j += kMove)
        store(out + i * kOutItem + j, load<Vec<uint8_t, kMove>>(results + j));
    }
    for (; i < count; i += kBlock) {
      i = std::min(i, count - kBlock);
      step(out + i * kOutItem, in + i * kItems...);
    }
    return;
  }
  const auto padded = [&](const char* data, int item) {
    std::array<char, kBlock * sizeof(double)> block{};
    std::memcpy(block.data(), data, count * item);
    return block;
  };
  char result[kBlock * kOutItem];
  step(result, padded(in, kItems).data()...);
  std::memcpy(out, result, count * kOutItem);
}

}  // namespace cann_cpu
