#include "float4.h"
#include "float8.h"
#include "huge_pages.h"
#include "kernels.h"
#include "prefetch.h"
#include "rows.h"

namespace cann_cpu {
namespace {

// Scales come in pairs, and two blocks fill the widest vector with codes.
constexpr int kBlock = 32, kPair = 2 * kBlock;
// The elements that are read twice in turn, the second time from L1.
constexpr int kChunk = 8 * kPair;

// An element format: its largest value, that value's exponent, and its width.
template <class Encoder, int kLargestValue, int kLargestExponent, int kCodeBits>
struct Element : Encoder {
  static constexpr int kLargest = kLargestValue, kExponent = kLargestExponent, kBits = kCodeBits;
};
using MxE4M3 = Element<E4M3, 448, 8, 8>;
using MxE5M2 = Element<E5M2, 57344, 15, 8>;
using MxE2M1 = Element<E2M1, 6, 2, 4>;

// Stores the E8M0 scale of a block, and returns its reciprocal.
template <class T, class Format>
CANN_INLINE float choose_scale(const char* block, bool rounds_up, char* to) {
  Vec<Bits<T>> largest{};
  for (int i = 0; i < kBlock; i += kLanes<int16_t>) keep_largest<T>(block + i * sizeof(T), largest);
  const float amax = amax_of<T>(largest), exact = amax * float(1.0 / Format::kLargest);
  const int32_t exponent = load<int32_t>(&amax) >> 23;
  int32_t code = std::max(exponent - Format::kExponent, 0);
  if (rounds_up) code = exact > 0x1p-127f ? (load<int32_t>(&exact) + 0x7FFFFF) >> 23 : 0;
  const int32_t reciprocal = exponent == 255 ? -1 : (254 - code) << 23;  // all ones is a NaN
  *to = char(exponent == 255 ? 255 : code);
  return load<float>(&reciprocal);
}

// All the scales come first, so that no block's codes wait for its reduction.
template <class T, class Format>
CANN_HOT_LOOP void quantize_pairs(const char* x, int count, MxRounding rounding, char* y,
                                  char* scales) {
  float factors[kChunk / kBlock];
  for (int block = 0; block < count / kBlock; ++block) {
    const char* const data = x + block * kBlock * sizeof(T);
    factors[block] = choose_scale<T, Format>(data, rounding.scales_up, scales + block);
  }
  const auto scaled = [&](unsigned at) CANN_INLINE_LAMBDA {
    return load_values<T>(x + at * sizeof(T)) * splat<F32>(factors[at / kBlock]);
  };
  constexpr int kWritten = kVectorBytes * Format::kBits / 8;
  for (int at = 0; at < count; at += kVectorBytes, y += kWritten) {
    prefetch<kVectorBytes * sizeof(T)>(x + at * sizeof(T));
    prefetch(y);
    const Values first = scaled(at), second = scaled(at + kLanes<int16_t>);
    if constexpr (Format::kBits == 4) {
      store(y, Format::template encode<std::is_same_v<T, BFloat16>>(first, second,
                                                                    rounding.ties_away));
    } else {
      store(y, Format::encode(first, second));
    }
  }
}

template <class T, class Format>
void quantize_row(const char* x, int64_t count, MxRounding rounding, char* y, char* scales) {
  const int64_t rest = count % kPair, whole = count - rest;
  for (int64_t at = 0; at < whole; at += kChunk) {
    quantize_pairs<T, Format>(x + at * sizeof(T), std::min<int64_t>(kChunk, whole - at), rounding,
                              y + at * Format::kBits / 8, scales + at / kBlock);
  }
  if (rest == 0) return;
  char padded[kPair * sizeof(T)] = {}, codes[kPair];
  std::memcpy(padded, x + whole * sizeof(T), rest * sizeof(T));
  quantize_pairs<T, Format>(padded, kPair, rounding, codes, scales + whole / kBlock);
  std::memcpy(y + whole * Format::kBits / 8, codes, rest * Format::kBits / 8);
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
      const auto quantize = y_dtype == DType::kE4M3   ? quantize_row<T, MxE4M3>
                            : y_dtype == DType::kE5M2 ? quantize_row<T, MxE5M2>
                                                      : quantize_row<T, MxE2M1>;
      for_each_row(x, threads, [&](int64_t row, const char* data) {
        quantize(data, columns, rounding, y + row * code_bytes, scales + row * scale_bytes);
      });
    }
  });
}

}  // namespace cann_cpu
