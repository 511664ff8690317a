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

// For indices below 16. AVX2 also takes any up to 127, modulo 16, and gives 0 from 128 on.
CANN_INLINE U8 look_up(Bytes16 table, U8 indices) {
#if defined(__AVX512VBMI__)
  return U8(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(__m128i(table)), __m512i(indices)));
#elif defined(__AVX2__)
  return U8(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(__m128i(table)), __m256i(indices)));
#elif defined(__aarch64__)
  return U8(vqtbl1q_u8(uint8x16_t(table), uint8x16_t(indices)));
#else
  U8 found{};
#pragma GCC unroll 16
  for (uint8_t i = 0; i < 16; ++i) found |= U8(indices == i) & table[i];
  return found;
#endif
}

// For indices below 128, where kShufflesBytes. The table is 8 rows of 16 entries.
class ByteTable {
 public:
  static constexpr int kSize = 128;

  // Takes kSize bytes that are `stride` apart.
  ByteTable(const char* from, int stride) {
    uint8_t entries[kSize];
    for (int i = 0; i < kSize; ++i) entries[i] = from[i * stride];
    std::memcpy(rows_, entries, kSize);
#if defined(__x86_64__) && !defined(__AVX512VBMI__)
    // A shuffle covers one row, and counting an index down by 16 turns off the rows after its own.
    // So each row is kept as its difference from the one before, and a look-up adds them up.
    for (int row = kRows - 1; row > 0; --row) rows_[row] -= rows_[row - 1];
    uint8_t offsets[16] = {};
    is_regular_ = true;
    for (int row = 2; row < kRows - 1; ++row) {
      const Bytes16 uniform = splat<Bytes16>(rows_[row][0]);
      is_regular_ &= std::memcmp(&rows_[row], &uniform, sizeof uniform) == 0;
      offsets[row + 1] = offsets[row] = offsets[row - 1] + uniform[0];
    }
    offsets_ = load<Bytes16>(offsets);
#endif
  }

  // Whether look-ups can skip rows: all rows but the first and last differ by constants, as
  // those of normal floats do.
  bool is_regular() const { return is_regular_; }

  template <bool kRegular>
  CANN_INLINE U8 at(U8 indices) const {
#if defined(__AVX512VBMI__)
    return U8(
        _mm512_permutex2var_epi8(load<__m512i>(rows_), __m512i(indices), load<__m512i>(rows_ + 4)));
#elif defined(__x86_64__)
    U8 found = kRegular ? look_up(offsets_, indices >> 4) : U8{};
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row, indices -= 16) {
      if (!kRegular || row < 2 || row == kRows - 1) found += look_up(rows_[row], indices);
    }
    return found;
#else
    const uint8x16x4_t low{{rows_[0], rows_[1], rows_[2], rows_[3]}};
    const uint8x16x4_t high{{rows_[4], rows_[5], rows_[6], rows_[7]}};
    return vqtbx4q_u8(vqtbl4q_u8(low, indices), high, indices - 64);
#endif
  }

 private:
  static constexpr int kRows = kSize / 16;

  Bytes16 rows_[kRows];
#if defined(__x86_64__) && !defined(__AVX512VBMI__)
  Bytes16 offsets_;  // for each row, the sum of the middle rows' constants up to it
#endif
  bool is_regular_ = false;
};

}  // namespace cann_cpu
