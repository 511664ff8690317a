#include "float8.h"
#include "huge_pages.h"
#include "kernels.h"
#include "prefetch.h"
#include "rows.h"

namespace cann_cpu {
namespace {

// Scales come in pairs, and two blocks fill the widest vector with codes.
constexpr int kBlock = 32, kPair = 2 * kBlock;

// An element format: how to encode it, its largest value and that value's exponent, and its width.
template <class Encoder, int kLargestValue, int kLargestExponent, int kCodeBits>
struct Element : Encoder {
  static constexpr int kLargest = kLargestValue, kExponent = kLargestExponent, kBits = kCodeBits;
};
using MxE4M3 = Element<E4M3, 448, 8, 8>;
using MxE5M2 = Element<E5M2, 57344, 15, 8>;
using MxE2M1 = Element<Fp8<1, 1, 7>, 6, 2, 4>;

// Stores the E8M0 scale of a block, and returns its reciprocal.
template <class Format>
CANN_INLINE F32 choose_scale(F32 amax, bool rounds_up, char* to) {
  const I32 exponent = I32(amax) >> 23, not_finite = exponent == 255;
  I32 code = vmax(exponent - Format::kExponent, I32{});
  if (rounds_up) {
    const U32 exact = U32(amax * float(1.0 / Format::kLargest));
    code = I32((exact + 0x7FFFFF) >> 23) & (I32(exact) > 0x400000);  // 2^-127 is subnormal
  }
  *to = char((code | not_finite)[0]);
  return F32(U32(254 - code) << 23 | U32(not_finite));
}

// A set last bit moves a tie away from zero, and takes no other value across one.
CANN_INLINE Values with_last_bit(Values v, uint32_t bit) {
  return {F32(U32(v.even) | bit), F32(U32(v.odd) | bit)};
}

// From bytes that have their sign on top, to half a vector of them with two codes in each.
CANN_INLINE I8 two_to_a_byte(I8 codes) {
  const U16 nibbles = (U16(codes) | U16(codes) >> 4) & 0x0F0F;
  const I16 bytes = I16(nibbles << 8 | nibbles << 4) >> 8;
  return in_order(pack(bytes, bytes));
}

template <class T, class Format>
CANN_INLINE void quantize_pair(const char* x, MxRounding rounding, char* y, char* scales) {
  constexpr int kPerBlock = kBlock / kLanes<int16_t>, kBytes = kVectorBytes * Format::kBits / 8;
  Values values[2 * kPerBlock];
#pragma GCC unroll 2
  for (int block = 0; block < 2; ++block) {
    Vec<Bits<T>> largest{};
    const int begin = block * kPerBlock, end = begin + kPerBlock;
    for (int i = begin; i < end; ++i) {
      values[i] = load_values<T>(x + i * kLanes<int16_t> * sizeof(T), largest);
    }
    const F32 factor =
        choose_scale<Format>(amax_of<T>(largest), rounding.scales_up, scales + block);
    for (int i = begin; i < end; ++i) {
      values[i] = values[i] * factor;
      if constexpr (Format::kBits == 4) values[i] = with_last_bit(values[i], rounding.ties_away);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kPerBlock; ++i) {
    I8 codes = Format::encode(values[2 * i], values[2 * i + 1]);
    if constexpr (Format::kBits == 4) codes = two_to_a_byte(codes);
    std::memcpy(y + i * kBytes, &codes, kBytes);
  }
}

template <class T, class Format>
CANN_HOT_LOOP void mx_row(const char* x, int64_t count, MxRounding rounding, char* y,
                          char* scales) {
  constexpr int kRead = kPair * sizeof(T), kWritten = kPair * Format::kBits / 8;
  for (; count >= kPair; count -= kPair, x += kRead, y += kWritten, scales += 2) {
    prefetch<kRead>(x);
    prefetch(y);
    quantize_pair<T, Format>(x, rounding, y, scales);
  }
  if (count == 0) return;
  char padded[kRead] = {}, codes[kWritten];
  std::memcpy(padded, x, count * sizeof(T));
  quantize_pair<T, Format>(padded, rounding, codes, scales);
  std::memcpy(y, codes, count * Format::kBits / 8);
}

}  // namespace

void dynamic_mx_quant(const Input& x, MxRounding rounding, char* y, DType y_dtype, char* scales,
                      int threads) {
  const int64_t columns = x.shape.back(), per_byte = y_dtype == DType::kUInt8 ? 2 : 1;
  const int64_t code_bytes = columns / per_byte, scale_bytes = (columns + kPair - 1) / kPair * 2;
  advise_huge_pages(y, x.numel() / per_byte);
  with_float_type(x.dtype, [&](auto element) {
    using T = decltype(element);
    if constexpr (!std::is_same_v<T, double>) {
      const auto quantize = y_dtype == DType::kE4M3   ? mx_row<T, MxE4M3>
                            : y_dtype == DType::kE5M2 ? mx_row<T, MxE5M2>
                                                      : mx_row<T, MxE2M1>;
      for_each_row(x, threads, [&](int64_t row, const char* data) {
        quantize(data, columns, rounding, y + row * code_bytes, scales + row * scale_bytes);
      });
    }
  });
}

}  // namespace cann_cpu
