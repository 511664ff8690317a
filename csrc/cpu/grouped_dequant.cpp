#include <cmath>
#include <numeric>
#include <optional>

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

// The two bytes of each magnitude's 16-bit result, for a positive and finite scale.
struct Results {
  float scale;
  ByteTable lows, highs;
  uint16_t of_sign;  // The sign bit alone is -0 in the IEEE formats, but HiFloat8's NaN.
};

template <class Format, class Out>
Results divide_magnitudes(float scale) {
  char codes[ByteTable::kSize + 1], values[sizeof(Out) * sizeof codes];
  std::iota(std::begin(codes), std::end(codes), 0);
  divide_codes<Format, Out>(codes, sizeof codes, scale, values);
  return {scale, ByteTable(values), ByteTable(values + 1), load<uint16_t>(std::end(values) - 2)};
}

template <bool kHasNegativeZero, bool kRegular>
CANN_HOT_LOOP void look_up_codes(const char* y, int64_t count, const Results results, char* out) {
  const auto step = [&](char* to, const char* from) CANN_INLINE_LAMBDA {
    const U8 code = U8(in_order(load<I8>(from)));
    U8 low = results.lows.at<kRegular>(code & 0x7F);
    U8 high = results.highs.at<kRegular>(code & 0x7F) | (code & 0x80);
    if constexpr (!kHasNegativeZero) {
      low |= U8(code == 0x80) & uint8_t(results.of_sign);
      high |= U8(code == 0x80) & uint8_t(results.of_sign >> 8);
    }
    store(to, unpack<0>(low, high));
    store(to + kVectorBytes, unpack<1>(low, high));
  };
  for_each_block<kVectorBytes, 2, 1>(count, step, out, y);
}

// `known` carries the results for the last scale from one span to the next.
template <class Format, class Out>
void dequantize(const char* y, int64_t count, float scale, std::optional<Results>& known,
                char* out) {
  if (scale == 0) {
    std::memset(out, 0, count * sizeof(Out));
    return;
  }
  if constexpr (sizeof(Out) == 2 && kShufflesBytes) {
    const bool pays_for_table = count >= 4 * ByteTable::kSize;
    if (pays_for_table && scale > 0 && std::isfinite(scale)) {
      if (!known || known->scale != scale) known = divide_magnitudes<Format, Out>(scale);
      const auto loop = known->lows.is_regular() && known->highs.is_regular()
                            ? look_up_codes<Format::kHasNegativeZero, true>
                            : look_up_codes<Format::kHasNegativeZero, false>;
      return loop(y, count, *known, out);
    }
  }
  divide_codes<Format, Out>(y, count, scale, out);
}

}  // namespace

void grouped_dequant(const Input& y, const Input& scale, const std::vector<int64_t>& ends,
                     char* out, DType out_dtype, int threads) {
  if (y.numel() == 0) return;
  void (*kernel)(const char*, int64_t, float, std::optional<Results>&, char*) = nullptr;
  int64_t item = 0;
  with_float_type(out_dtype, [&](auto element) {
    using Out = decltype(element);
    item = sizeof(Out);
    with_float8_type(y.dtype, false,
                     [&](auto format) { kernel = dequantize<decltype(format), Out>; });
  });
  prepare_output(out, y.numel() * item, y.numel() * (item + 1), threads);
  const auto span = [&, known = std::optional<Results>()](size_t, float factor, int64_t position,
                                                          int64_t count, const char* data) mutable {
    kernel(data, count, factor, known, out + position * item);
  };
  for_each_group_span(y, scale, ends, item + 1, threads, span);
}

}  // namespace cann_cpu
