// The 8-bit formats. Encoders round once and saturate, and turn NaN into 0.
//
// They work in 16-bit lanes on the upper half of each float32. Without its sign, that half is
// called a magnitude: 8 bits of exponent and 7 of mantissa.
#pragma once

#include "floats.h"
#include "lookup.h"
#include "simd.h"

namespace cann_cpu {

template <int kMantissaBits, int kBias, int kLargestCode>
struct Fp8 {
  static constexpr bool kHasNegativeZero = true;

  static CANN_INLINE I8 encode(Values first, Values second) {
    const I16 a = magnitude(first), b = magnitude(second);
    const I8 sign = pack(first.upper(), second.upper()) & -128;
    const I8 nan = pack(I16(a > kInfinity), I16(b > kInfinity));
    return in_order((pack(code(first, a), code(second, b)) | sign) & ~nan);
  }

 private:
  static constexpr int kShift = 7 - kMantissaBits;

  // The last bit is set if any lower one is, which is all that rounding needs of them.
  static CANN_INLINE I16 magnitude(Values v) {
    return (v.upper() & 0x7FFF) | I16(vmin(v.lower(), splat<U16>(1)));
  }

  static CANN_INLINE I16 code(Values v, I16 magnitude) {
    constexpr uint16_t kOffset = power(-kBias) + 1 - (1 << (kShift - 1));
    const I16 normal = I16(U16(magnitude) - kOffset + U16(magnitude >> kShift & 1)) >> kShift;
    // The last place of this float is the subnormals' step, so the adder does the rounding.
    constexpr float kAnchor = 1.5f * (1 << (24 - kBias - kMantissaBits));
    const I16 steps = I16(zip_halves<0>(v.even + kAnchor, v.odd + kAnchor));
    const I16 subnormal = vmax(steps, I16(-U16(steps)));
    return magnitude < power(1 - kBias) ? subnormal : vmin(normal, splat<I16>(kLargestCode));
  }
};

// A decoder gives the bits of a 16-bit float, Decoded, which times kFactor is the value.
struct E4M3 : Fp8<3, 7, 0x7E> {
  using Decoded = Half;
  static constexpr float kFactor = 256;

  static CANN_INLINE U16 decode(U16 codes) {
    const U16 magnitude = codes & 0x7F;
    return (codes + (codes & 0x80)) << 7 | U16(magnitude == 0x7F);
  }
};

struct E5M2 : Fp8<2, 15, 0x7B> {
  using Decoded = Half;
  static constexpr float kFactor = 1;

  static CANN_INLINE U16 decode(U16 codes) { return codes << 8; }
};

// HiFloat8 keeps 3 mantissa bits for exponents within 3 of zero, 2 within 7, 1 within 15, and none
// from -16 to -22. With `eighths` as 8 * |exponent| plus three mantissa bits, a normal code is:
//
//   |exponent|   0, 1          2, 3           4 to 7               8 to 15
//   code         eighths + 8   eighths + 16   eighths / 2 + 0x30   eighths / 4 + 0x50
//
// A negative exponent adds 8 (at -1) or 16. Denormals are exponent + 23.
template <bool kHybrid>
struct HiFloat8 {
  static constexpr bool kHasNegativeZero = false;
  using Decoded = BFloat16;
  static constexpr float kFactor = 1;

  static CANN_INLINE I8 encode(Values first, Values second) {
    // The code of every eighth rank. The next seven differ from it as their ranks do: where
    // exponents are negative, and so count down, their bits start out set.
    constexpr Bytes16 kFirstCodes{0x00, 0x7E, 0x76, 0x5C, 0x54, 0x38, 0x30, 0x18,
                                  0x08, 0x10, 0x20, 0x28, 0x40, 0x48, 0x60, 0x68};
    const Rounded a = round(first), b = round(second);
    const U8 rank = U8(vmin(vmax(pack(a.rank, b.rank), splat<I8>(1)), splat<I8>(kLargestRank)));
    const U8 code = look_up(kFirstCodes, rank >> 3) ^ (rank & 7);
    const I8 sign = pack(first.upper(), second.upper()) & -128;
    return in_order((I8(code) | sign) & ~pack(a.vanishes, b.vanishes));
  }

  static CANN_INLINE U16 decode(U16 codes) {
    const I16 code = I16(codes) & 0x7F;
    const I16 extra = I16(code > 0x1F) & 8;
    const I16 exponent_sign = code & ((I16(code > 0x0F) & 8) + extra);
    const I16 rest = code - exponent_sign;
    I16 eighths = rest - 8 - extra;  // the table above, inverted
    eighths = code > 0x3F ? (rest - 0x30) * 2 : eighths;
    eighths = code > 0x5F ? (rest - 0x50) * 4 : eighths;
    const I16 negative = I16(exponent_sign > 0);
    const I16 normal = ((eighths ^ (negative & int16_t{~7})) + (negative & 8)) * 16 + power(0);
    const I16 denormal = (code * 128 + power(-23)) & I16(code > 0);
    const I16 finite = code < 8 ? denormal : normal;
    const I16 magnitude = code == 0x6F ? splat<I16>(kInfinity) : finite;
    return U16(magnitude) | (codes & 0x80) << 8 | U16(codes == 0x80);
  }

 private:
  // A rank is a value's place in order of size: 0 for zero, 1 for 2^-22, and this for 2^15.
  static constexpr int8_t kLargestRank = 126;

  struct Rounded {
    I16 rank;      // which may be out of range
    I16 vanishes;  // true where the code is 0 instead
  };

  // The rank, with 7 bits of fraction. It grows as the magnitude does among the denormals, and
  // twice as fast with each mantissa bit.
  static CANN_INLINE I16 exact_rank(I16 magnitude) {
    const auto within = [&](int low, int high) CANN_INLINE_LAMBDA {
      return U16(vmin(vmax(magnitude, splat<I16>(power(low))), splat<I16>(power(high))));
    };
    constexpr uint16_t kAtZero = uint16_t(power(-23) + power(-15) + 2 * power(-7) + 4 * power(-3));
    return I16(U16(magnitude) + within(-15, 16) + 2 * (within(-7, 8) + 2 * within(-3, 4)) -
               kAtZero);
  }

  static CANN_INLINE Rounded round(Values v) {
    const I16 magnitude = v.upper() & 0x7FFF, exact = exact_rank(magnitude);
    // The values are products, so a NaN is a quiet one and shows in the upper half.
    Rounded result{(exact + 64) >> 7, I16(magnitude < power(-23)) | I16(magnitude > kInfinity)};
    if constexpr (kHybrid) {
      // Away from 1, round up if the top 14 dropped bits reach the lowest 14 bits.
      const I16 distance = vabs((magnitude >> 7) - 127);
      const U16 top = U16(magnitude) << 9 | v.lower() >> 7;
      const I16 dropped = I16(distance > 15 ? top >> 2 : distance > 7 ? top >> 1 : top) & 0x3FFF;
      const I16 threshold = I16(v.lower()) & 0x3FFF;
      result.rank = distance > 3 ? (exact >> 7) + 1 + I16(dropped < threshold) : result.rank;
      result.vanishes |= I16(magnitude < power(-22)) & I16((dropped >> 1 | 0x2000) < threshold);
    }
    return result;
  }
};

// Calls `body` with a value of the type that encodes and decodes a dtype.
template <class Body>
void with_float8_type(DType dtype, bool hybrid, Body body) {
  if (dtype == DType::kE4M3) return body(E4M3{});
  if (dtype == DType::kE5M2) return body(E5M2{});
  return hybrid ? body(HiFloat8<true>{}) : body(HiFloat8<false>{});
}

}  // namespace cann_cpu
