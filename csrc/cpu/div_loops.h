// The inner loops of div, for each combination of dtypes. The result is contiguous in all of them.
#pragma once

#include <algorithm>

#include "blocks.h"
#include "floats.h"
#include "layout.h"

namespace cann_cpu {

template <class X, class Divisor, class Out>
struct Division {
  static constexpr bool kOneDType = std::is_same_v<X, Divisor> && std::is_same_v<X, Out>;
  static constexpr bool kInPairs = kOneDType && std::is_same_v<X, BFloat16>;
  // With nothing to convert, only the divider counts, and wider vectors do not speed it up.
  static constexpr bool kUnconverted = kOneDType && std::is_floating_point_v<X>;
  static constexpr int kBlock = kUnconverted ? kShortVectorBytes / sizeof(X)
                                : kInPairs   ? kLanes<int16_t>
                                             : kLanes<float>;
  // Shorter rows would leave too many lanes idle.
  static constexpr int kShortestRow =
      kUnconverted ? kBlock : std::max<int>(kBlock, 2 * sizeof(ShortVec<float>) / sizeof(float));

  template <class T>
  static CANN_INLINE auto load_operand(const char* from) {
    if constexpr (kUnconverted) {
      return load<ShortVec<X>>(from);
    } else if constexpr (kInPairs) {
      return load_bfloat16_pairs(from);
    } else if constexpr (std::is_same_v<X, double> || std::is_same_v<Divisor, double>) {
      return load_doubles<T>(from);
    } else {
      return load_floats<T>(from);
    }
  }

  template <class Quotients>
  static CANN_INLINE void store_result(char* to, Quotients quotients) {
    if constexpr (kUnconverted) {
      store(to, quotients);
    } else {
      store_as<Out>(to, quotients);
    }
  }

  static CANN_INLINE void divide(char* out, const char* x, const char* divisor) {
    store_result(out, load_operand<X>(x) / load_operand<Divisor>(divisor));
  }

  static CANN_HOT_LOOP void by_elements(const char* x, const char* divisor, int64_t count,
                                        char* out) {
    const auto step = [](auto... pointers) CANN_INLINE_LAMBDA { divide(pointers...); };
    for_each_block<kBlock, sizeof(Out), sizeof(X), sizeof(Divisor)>(count, step, out, x, divisor);
  }

  // Divides contiguous rows of at least kBlock elements, each by one of the divisors along `rows`.
  static void by_rows(const char* x, const char* divisor, Axis rows, int64_t width, char* out) {
    if (width < kBlock) __builtin_unreachable();  // so that the padded path is left out
    for (int64_t row = 0; row < rows.size; ++row) {
      Divisor repeated[kBlock];
      std::fill_n(repeated, kBlock, load<Divisor>(divisor + row * rows.stride));
      const auto constant = load_operand<Divisor>(reinterpret_cast<const char*>(repeated));
      const auto step = [&](char* to, const char* from) CANN_INLINE_LAMBDA {
        store_result(to, load_operand<X>(from) / constant);
      };
      for_each_block<kBlock, sizeof(Out), sizeof(X)>(width, step, out, x);
      x += width * sizeof(X);
      out += width * sizeof(Out);
    }
  }
};

}  // namespace cann_cpu
