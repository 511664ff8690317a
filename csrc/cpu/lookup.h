// Looking bytes up in small tables, a vector at a time.
#pragma once

#include <cstdint>

#include "simd.h"

namespace cann_cpu {

using Bytes16 = Vec<uint8_t, 16>;

// SSE2 has no byte shuffle, and has to try each entry.
#if defined(__AVX2__) || defined(__aarch64__)
constexpr bool kShufflesBytes = true;
#else
constexpr bool kShufflesBytes = false;
#endif

// For indices below 16.
template <class V>
CANN_INLINE V look_up(Bytes16 table, V indices) {
#if defined(__AVX2__)
  if constexpr (sizeof(V) == 16) {
    return V(_mm_shuffle_epi8(__m128i(table), __m128i(indices)));
  } else {
    return V(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(__m128i(table)), __m256i(indices)));
  }
#elif defined(__aarch64__)
  return V(vqtbl1q_u8(uint8x16_t(table), uint8x16_t(indices)));
#else
  V found{};
#pragma GCC unroll 16
  for (uint8_t i = 0; i < 16; ++i) found |= V(indices == i) & table[i];
  return found;
#endif
}

// For indices below 128, where kShufflesBytes.
class ByteTable {
 public:
  static constexpr int kSize = 128;

  // Of the first byte of each of kSize pairs.
  explicit ByteTable(const char* pairs) {
    for (int i = 0; i < kSize; ++i) entries_[i] = pairs[2 * i];
#if defined(__x86_64__)
    // A shuffle covers 16 entries. It takes an index modulo 16, or gives 0 for a negative one. So
    // each row is kept as its difference from the one before, and a look-up adds up the rows as far
    // as its own.
    for (int at = kSize - 16; at > 0; at -= 16) store(entries_ + at, row(at) ^ row(at - 16));
#endif
  }

  CANN_INLINE U8 operator[](U8 indices) const {
#if defined(__x86_64__)
    U8 found{};
#pragma GCC unroll 8
    for (int at = 0; at < kSize; at += 16, indices -= 16) found ^= look_up(row(at), indices);
    return found;
#else
    const auto half = [&](int at) CANN_INLINE_LAMBDA {
      return uint8x16x4_t{{row(at), row(at + 16), row(at + 32), row(at + 48)}};
    };
    return vqtbx4q_u8(vqtbl4q_u8(half(0), indices), half(64), indices - 64);
#endif
  }

 private:
  CANN_INLINE Bytes16 row(int at) const { return load<Bytes16>(entries_ + at); }

  alignas(16) uint8_t entries_[kSize];
};

}  // namespace cann_cpu
