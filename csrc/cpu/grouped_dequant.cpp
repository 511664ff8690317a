#include <cmath>
#include <numeric>

#include "float8.h"
#include "groups.h"
#include "kernels.h"
#include "lookup.h"

namespace cann_cpu {
namespace {

template <class Format, class Out>
CANN_HOT_LOOP void divide_codes(const char* y, int64_t count, float scale, char* out) {
  const auto step = [&](char* to, const char* from) CANN_INLINE_LAMBDA {
    char decoded[kVectorBytes];
    store(decoded, Format::decode(widen(load<HalfVec<uint8_t>>(from))));
    for (int lane = 0; lane < kLanes<int16_t>; lane += kLanes<float>) {
      const F32 values = load_floats<typename Format::Decoded>(decoded + 2 * lane);
      store_as<Out>(to + lane * sizeof(Out), values * Format::kFactor / scale);
    }
  };
  for_each_block<kLanes<int16_t>, sizeof(Out), 1>(count, step, out, y);
}

// The same for a 16-bit result and a positive, finite scale: divides each magnitude once, and looks
// up the two bytes of the rest.
template <class Format, class Out>
CANN_HOT_LOOP void look_up_codes(const char* y, int64_t count, float scale, char* out) {
  // The code after the magnitudes is -0 in the IEEE formats, but HiFloat8's NaN.
  constexpr uint8_t kSign = ByteTable::kSize;
  uint8_t codes[kSign + 1];
  char values[2 * sizeof codes];
  std::iota(std::begin(codes), std::end(codes), 0);
  divide_codes<Format, Out>(reinterpret_cast<const char*>(codes), sizeof codes, scale, values);
  const ByteTable lows(values), highs(values + 1);
  const uint8_t low_of_sign = values[2 * kSign], high_of_sign = values[2 * kSign + 1];

  const auto step = [&](char* to, const char* from) CANN_INLINE_LAMBDA {
    const U8 code = U8(in_order(load<I8>(from))), magnitude = code & 0x7F;
    U8 low = lows[magnitude], high = highs[magnitude] | (code & kSign);
    if constexpr (!Format::kHasNegativeZero) {
      low |= U8(code == kSign) & low_of_sign;
      high |= U8(code == kSign) & high_of_sign;
    }
    store(to, unpack<0>(low, high));
    store(to + kVectorBytes, unpack<1>(low, high));
  };
  for_each_block<kVectorBytes, sizeof(Out), 1>(count, step, out, y);
}

template <class Format, class Out>
void dequantize(const char* y, int64_t count, float scale, char* out) {
  if (scale == 0) {
    std::memset(out, 0, count * sizeof(Out));
    return;
  }
  if constexpr (sizeof(Out) == 2 && kShufflesBytes) {
    const bool pays_for_table = count >= 4 * ByteTable::kSize;
    if (pays_for_table && scale > 0 && std::isfinite(scale)) {
      return look_up_codes<Format, Out>(y, count, scale, out);
    }
  }
  divide_codes<Format, Out>(y, count, scale, out);
}

}  // namespace

void grouped_dequant(const Input& y, const Input& scale, const std::vector<int64_t>& ends,
                     char* out, DType out_dtype, int threads) {
  if (y.numel() == 0) return;
  void (*kernel)(const char*, int64_t, float, char*) = nullptr;
  int64_t item = 0;
  with_float_type(out_dtype, [&](auto element) {
    using Out = decltype(element);
    item = sizeof(Out);
    with_float8_type(y.dtype, false,
                     [&](auto format) { kernel = dequantize<decltype(format), Out>; });
  });
  prepare_output(out, y.numel() * item, y.numel() * (item + 1), threads);
  const auto span = [&](size_t, float factor, int64_t position, int64_t count, const char* data) {
    kernel(data, count, factor, out + position * item);
  };
  for_each_group_span(y, scale, ends, item + 1, threads, span);
}

}  // namespace cann_cpu
