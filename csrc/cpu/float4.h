// FP4 E2M1, whose codes 0 to 7 stand for 0, 0.5, 1, 1.5, 2, 3, 4 and 6. Bit 3 is the sign.
#pragma once

#include "floats.h"
#include "simd.h"

namespace cann_cpu {

struct E2M1 {
  // Two codes to a byte, the first in its low bits, for values below 8. NaN becomes 0. With
  // kBFloat16, the values' lower halves are known not to matter.
  template <bool kBFloat16>
  static CANN_INLINE HalfVec<int8_t> encode(Values first, Values second, bool ties_away) {
    const I16 a = above_a_quarter<kBFloat16>(first), b = above_a_quarter<kBFloat16>(second);
    // Four steps to a binade put every tie on a step. A code is the number of ties that it passes.
    const int16_t up = ties_away ? 32 : 31;
    const I8 floor = pack(a >> 5, b >> 5), ceiling = pack((a + up) >> 5, (b + up) >> 5);
    const I8 rounding_up = (floor > 5) + (floor > 10) + (floor > 14);  // 0.75, 1.75 and 3.5
    const I8 rounding_down = (ceiling > 0) + (ceiling > 9) + (ceiling > 13) + (ceiling > 17);
    const I8 sign = (pack(first.upper(), second.upper()) < 0) & 8;
    return two_to_a_byte(in_order((sign - rounding_up - rounding_down) & (floor < 127)));
  }

 private:
  // A magnitude less that of 0.25. Its last bit is set if any lower one is.
  template <bool kBFloat16>
  static CANN_INLINE I16 above_a_quarter(Values v) {
    const I16 sticky = kBFloat16 ? I16{} : I16(vmin(v.lower(), splat<U16>(1)));
    return ((v.upper() & 0x7FFF) | sticky) - power(-2);
  }

  static CANN_INLINE HalfVec<int8_t> two_to_a_byte(I8 codes) {
    const I16 bytes = I16(U16(codes) << 8 | U16(codes) << 4) >> 8;
    const I8 twice = in_order(pack(bytes, bytes));
    return load<HalfVec<int8_t>>(&twice);
  }
};

}  // namespace cann_cpu
