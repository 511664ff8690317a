#include <cmath>
#include <numeric>
#include <optional>

#include "blocks.h"
#include "float8.h"
#include "groups.h"
#include "huge_pages.h"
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
struct Quotients {
  float scale;
  ByteTable lows, highs;
  uint16_t of_sign;  // The sign bit alone is -0 in the IEEE formats, but HiFloat8's NaN.
};

template <class Format, class Out>
Quotients divide_magnitudes(float scale) {
  char codes[ByteTable::kSize + 1], values[sizeof(Out) * sizeof codes];
  std::iota(std::begin(codes), std::end(codes), 0);
  divide_codes<Format, Out>(codes, sizeof codes, scale, values);
  return {scale, ByteTable(values, 2), ByteTable(values + 1, 2),
          load<uint16_t>(std::end(values) - 2)};
}

template <bool kHasNegativeZero, bool kRegular>
CANN_HOT_LOOP void look_up_codes(const char* y, int64_t count, const Quotients quotients,
                                 char* out) {
  const auto step = [&](char* to, const char* from) CANN_INLINE_LAMBDA {
    const U8 code = ready_to_unpack(load<U8>(from));
    U8 low = quotients.lows.at<kRegular>(code & 0x7F);
    U8 high = quotients.highs.at<kRegular>(code & 0x7F) | (code & 0x80);
    if constexpr (!kHasNegativeZero) {
      low |= U8(code == 0x80) & uint8_t(quotients.of_sign);
      high |= U8(code == 0x80) & uint8_t(quotients.of_sign >> 8);
    }
    store(to, unpack<0>(low, high));
    store(to + kVectorBytes, unpack<1>(low, high));
  };
  for_each_block<kVectorBytes, 2, 1>(count, step, out, y);
}

// `last` keeps the latest scale's quotients for the next span.
template <class Format, class Out>
void dequantize(const char* y, int64_t count, float scale, std::optional<Quotients>& last,
                char* out) {
  if (scale == 0) {
    std::memset(out, 0, count * sizeof(Out));
    return;
  }
  if constexpr (sizeof(Out) == 2 && kShufflesBytes) {
    const bool amortises_table = count >= 4 * ByteTable::kSize;
    if (amortises_table && scale > 0 && std::isfinite(scale)) {
      if (!last || last->scale != scale) last = divide_magnitudes<Format, Out>(scale);
      const auto loop = last->lows.is_regular() && last->highs.is_regular()
                            ? look_up_codes<Format::kHasNegativeZero, true>
                            : look_up_codes<Format::kHasNegativeZero, false>;
      return loop(y, count, *last, out);
    }
  }
  divide_codes<Format, Out>(y, count, scale, out);
}

}  // namespace

void grouped_dequant(const Input& y, const Input& scale, const std::vector<int64_t>& ends,
                     char* out, DType out_dtype, int threads) {
  if (y.numel() == 0) return;
  void (*kernel)(const char*, int64_t, float, std::optional<Quotients>&, char*) = nullptr;
  int64_t item = 0;
  with_float_type(out_dtype, [&](auto element) {
    using Out = decltype(element);
    item = sizeof(Out);
    with_float8_type(y.dtype, false,
                     [&](auto format) { kernel = dequantize<decltype(format), Out>; });
  });
  advise_huge_pages(out, y.numel() * item);
  const auto span = [&, last = std::optional<Quotients>()](size_t, float factor, int64_t position,
                                                           int64_t count,
                                                           const char* data) mutable {
    kernel(data, count, factor, last, out + position * item);
  };
  for_each_group_span(y, scale, ends, item + 1, threads, span);
}

}  // namespace cann_cpu
