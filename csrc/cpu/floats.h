// Loading and storing float16, bfloat16, float32 and float64, kLanes<float> values at a time or,
// as Values, twice that. Every narrowing rounds once, to nearest even.
#pragma once

#include <limits>

#include "kernels.h"
#include "simd.h"

namespace cann_cpu {

enum class Half : uint16_t {};
enum class BFloat16 : uint16_t {};

// Calls `body` with a value of the C++ type for a floating dtype.
template <class Body>
void with_float_type(DType dtype, Body body) {
  if (dtype == DType::kHalf) return body(Half{});
  if (dtype == DType::kBFloat16) return body(BFloat16{});
  if (dtype == DType::kFloat) return body(float{});
  return body(double{});
}

struct Doubles {
  F64 low, high;
};

CANN_INLINE Doubles operator/(Doubles a, Doubles b) { return {a.low / b.low, a.high / b.high}; }

CANN_INLINE Doubles to_doubles(F32 v) {
#if defined(__AVX512VBMI__)
  return {_mm512_cvtps_pd(_mm512_castps512_ps256(v)),
          _mm512_cvtps_pd(_mm512_extractf32x8_ps(v, 1))};
#elif defined(__AVX2__)
  return {_mm256_cvtps_pd(_mm256_castps256_ps128(v)), _mm256_cvtps_pd(_mm256_extractf128_ps(v, 1))};
#elif defined(__x86_64__)
  return {_mm_cvtps_pd(v), _mm_cvtps_pd(_mm_movehl_ps(v, v))};
#else
  return {vcvt_f64_f32(vget_low_f32(v)), vcvt_high_f64_f32(v)};
#endif
}

CANN_INLINE F32 to_floats(Doubles v) {
#if defined(__AVX512VBMI__)
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(v.low)), _mm512_cvtpd_ps(v.high),
                            1);
#elif defined(__AVX2__)
  return _mm256_set_m128(_mm256_cvtpd_ps(v.high), _mm256_cvtpd_ps(v.low));
#elif defined(__x86_64__)
  return _mm_movelh_ps(_mm_cvtpd_ps(v.low), _mm_cvtpd_ps(v.high));
#else
  return vcvt_high_f32_f64(vcvt_f32_f64(v.low), v.high);
#endif
}

CANN_INLINE F32 from_half(HalfVec<uint16_t> bits) {
#if defined(__AVX2__)
  return CANN_X86(cvtph_ps)(HalfVec<long long>(bits));
#elif defined(__aarch64__)
  return vcvt_f32_f16(float16x4_t(bits));
#else
  constexpr int kRebias = (127 - 15) << 23;
  const I32 magnitude = I32(widen(bits)) & 0x7FFF;
  const I32 normal = (magnitude << 13) + kRebias + ((magnitude >= 0x7C00) & kRebias);
  const I32 subnormal = I32(__builtin_convertvector(magnitude, F32) * 0x1p-24f);
  return F32(U32(magnitude < 0x400 ? subnormal : normal) | (widen(bits) & 0x8000) << 16);
#endif
}

CANN_INLINE HalfVec<int16_t> to_half(F32 v) {
#if defined(__AVX2__)
  return HalfVec<int16_t>(CANN_X86(cvtps_ph)(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
  return HalfVec<int16_t>(vcvt_f16_f32(v));
#else
  const I32 magnitude = I32(v) & 0x7FFFFFFF;
  const I32 normal = (magnitude - ((127 - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  // The last place of 0.5 is the subnormals' step, so the adder does the rounding.
  const I32 subnormal = I32(F32(magnitude) + 0.5f) & 0x7FF;
  I32 code = magnitude < ((127 - 14) << 23) ? subnormal : vmin(normal, splat<I32>(0x7C00));
  code |= (magnitude > 0x7F800000) & 0x200;
  return narrow(code | (I32(v) >> 16 & ~0x7FFF));
#endif
}

CANN_INLINE HalfVec<int16_t> to_bfloat16(F32 v) {
  const U32 rounded = U32(v) + 0x7FFF + (U32(v) >> 16 & 1);
  return narrow(I32(rounded) >> 16 | I32(v != v));  // all ones is a NaN
}

// kLanes<int16_t> consecutive values, deinterleaved into two vectors. A bfloat16 vector comes
// apart this way, and the halves go back together, without any lane moving.
struct Values {
  F32 even, odd;

  CANN_INLINE I16 upper() const { return I16(zip_halves<1>(even, odd)); }
  CANN_INLINE U16 lower() const { return zip_halves<0>(even, odd); }
};

// The upper half of 2^exponent.
constexpr int16_t power(int exponent) { return (127 + exponent) * 128; }
constexpr int16_t kInfinity = power(128);

CANN_INLINE Values operator*(Values a, F32 b) { return {a.even * b, a.odd * b}; }
CANN_INLINE Values operator/(Values a, Values b) { return {a.even / b.even, a.odd / b.odd}; }

CANN_INLINE Values load_bfloat16_pairs(const char* from) {
  const U32 pairs = load<U32>(from);
  return {F32(pairs << 16), F32(pairs & 0xFFFF0000)};
}

// Keeps 13 mantissa bits, the last of them set if any was dropped. The result is exact in float32,
// and rounds to 16 bits as the original would.
CANN_INLINE F64 round_to_odd(F64 v) {
  constexpr uint64_t kDropped = (uint64_t{1} << 39) - 1;
  const auto bits = Vec<uint64_t>(v);
  return F64((bits | ((bits & kDropped) + kDropped)) & ~kDropped);
}

template <class T>
CANN_INLINE F32 load_floats(const char* from) {
  if constexpr (std::is_same_v<T, Half>) {
    return from_half(load<HalfVec<uint16_t>>(from));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return F32(widen(load<HalfVec<uint16_t>>(from)) << 16);
  } else {
    static_assert(std::is_same_v<T, float>);
    return load<F32>(from);
  }
}

// Loads kLanes<int16_t> elements.
template <class T>
CANN_INLINE Values load_values(const char* from) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return load_bfloat16_pairs(from);
  } else {
    const F32 a = load_floats<T>(from), b = load_floats<T>(from + kLanes<float> * sizeof(T));
    return {every_other<0>(a, b), every_other<1>(a, b)};
  }
}

// Without their signs, floats order as integers do, and NaN is above infinity.
template <class T>
using Bits = std::conditional_t<sizeof(T) == 2, int16_t, int32_t>;

// Keeps the largest magnitudes of kLanes<int16_t> elements in `largest`.
template <class T>
CANN_INLINE void keep_largest(const char* from, Vec<Bits<T>>& largest) {
  for (size_t offset = 0; offset < kLanes<int16_t> * sizeof(T); offset += kVectorBytes) {
    const auto bits = load<Vec<Bits<T>>>(from + offset);
    largest = vmax(largest, bits & std::numeric_limits<Bits<T>>::max());
  }
}

template <class T>
CANN_INLINE Doubles load_doubles(const char* from) {
  if constexpr (std::is_same_v<T, double>) {
    return {load<F64>(from), load<F64>(from + kVectorBytes)};
  } else {
    return to_doubles(load_floats<T>(from));
  }
}

template <class T>
CANN_INLINE void store_as(char* to, Doubles v);

template <class T>
CANN_INLINE void store_as(char* to, F32 v) {
  if constexpr (std::is_same_v<T, Half>) {
    store(to, to_half(v));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    store(to, to_bfloat16(v));
  } else if constexpr (std::is_same_v<T, float>) {
    store(to, v);
  } else {
    store_as<double>(to, to_doubles(v));
  }
}

// For results of arithmetic, whose NaNs are quiet and so show in the upper half.
template <class T>
CANN_INLINE void store_as(char* to, Values v) {
  static_assert(std::is_same_v<T, BFloat16>);
  const U16 upper = U16(v.upper());
  const U16 rounds_up = U16((v.lower() | (upper & 1)) > 0x8000);
  store(to, (upper - rounds_up) | U16(I16(upper & 0x7FFF) > kInfinity));
}

template <class T>
CANN_INLINE void store_as(char* to, Doubles v) {
  if constexpr (std::is_same_v<T, double>) {
    store(to, v.low);
    store(to + kVectorBytes, v.high);
  } else if constexpr (std::is_same_v<T, float>) {
    store(to, to_floats(v));
  } else {
    store_as<T>(to, to_floats({round_to_odd(v.low), round_to_odd(v.high)}));
  }
}

}  // namespace cann_cpu
