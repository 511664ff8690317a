// Running one step of an elementwise op, which handles a block of elements, over a contiguous span.
#pragma once

#include <algorithm>
#include <array>

#include "cores.h"
#include "output.h"
#include "scratch.h"
#include "simd.h"

namespace cann_cpu {

// Calls `step(out, in...)` on blocks of kBlock elements until `count` are done. The last block
// overlaps the one before; a span shorter than a block is padded with zeros.
template <int kBlock, int kOutItem, int... kItems, class Step, class... Pointers>
CANN_INLINE void for_each_block(int64_t count, Step step, char* out, Pointers... in) {
  if (count >= kBlock) {
    // Inputs are held in registers, and only AVX-512 has enough for a whole batch of each.
    constexpr int kRead = kVectorBytes == kCacheLine ? kBatchBytes : kBatchBytes / 2;
    constexpr int kStride = std::max(kBlock, kRead / std::max({kItems...}));
    int64_t i = 0;
    for (; i + kStride <= count; i += kStride) {
      // On most cores, loops on wide elements keep memory busy, and prefetching only slows them.
      if (std::min({kOutItem, kItems...}) < 4 || is_skylake_xeon) {
        (prefetch_ahead<kStride * kItems>(in + i * kItems), ...);
        // A store of a whole line does not wait for its old contents.
        if (kVectorBytes < kCacheLine) prefetch_ahead<kStride * kOutItem>(out + i * kOutItem);
      }
      // All loads come first, for the reason given at kBatchBytes.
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

// The same, but if the result is `streamed`, its whole lines go past the cache.
template <int kBlock, int kOutItem, int... kItems, class Step, class... Pointers>
CANN_INLINE void write_blocks(bool streamed, int64_t count, Step step, char* out, Pointers... in) {
  if (!streamed) return for_each_block<kBlock, kOutItem, kItems...>(count, step, out, in...);
  const auto plainly = [&](int64_t begin, int64_t end) CANN_INLINE_LAMBDA {
    for_each_block<kBlock, kOutItem, kItems...>((end - begin) / kOutItem, step, out + begin,
                                                in + begin / kOutItem * kItems...);
  };
  constexpr int kEach = std::max(kBlock, kCacheLine / kOutItem);
  const auto fill = [&](char* lines, int64_t at) CANN_INLINE_LAMBDA {
    const int64_t first = uint64_t(at) / kOutItem;
    (prefetch_ahead<kEach * kItems>(in + first * kItems, kStreamLookahead), ...);
    for (int i = 0; i < kEach; i += kBlock)
      step(lines + i * kOutItem, in + (first + i) * kItems...);
  };
  stream_lines<kEach * kOutItem>(out, count * kOutItem, fill, plainly);
}

}  // namespace cann_cpu
