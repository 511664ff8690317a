// The inner loops of div, for each combination of dtypes. The result is contiguous in all of them.
#pragma once

#include <algorithm>

#include "blocks.h"
#include "floats.h"
#include "layout.h"
#include "scratch.h"

namespace cann_cpu {

template <class X, class Divisor, class Out>
struct Division {
  static constexpr bool kOneDType = std::is_same_v<X, Divisor> && std::is_same_v<X, Out>;
  static constexpr bool kInPairs = kOneDType && std::is_same_v<X, BFloat16>;
  static constexpr int kBlock = kInPairs ? kLanes<int16_t> : kLanes<float>;
  // Shorter rows would leave too many lanes idle.
  static constexpr int kShortestRow =
      std::max<int>(kBlock, 2 * sizeof(ShortVec<float>) / sizeof(float));

  template <class T>
  static CANN_INLINE auto load_operand(const char* from) {
    if constexpr (kInPairs) {
      return load_bfloat16_pairs(from);
    } else if constexpr (std::is_same_v<X, double> || std::is_same_v<Divisor, double>) {
      return load_doubles<T>(from);
    } else {
      return load_floats<T>(from);
    }
  }

  static CANN_INLINE void divide(char* out, const char* x, const char* divisor) {
    store_as<Out>(out, load_operand<X>(x) / load_operand<Divisor>(divisor));
  }

  static CANN_HOT_LOOP void by_elements(const char* x, const char* divisor, int64_t count,
                                        char* out) {
    const auto step = [](auto... pointers) CANN_INLINE_LAMBDA { divide(pointers...); };
    for_each_block<kBlock, sizeof(Out), sizeof(X), sizeof(Divisor)>(count, step, out, x, divisor);
  }

  // The same for a single dtype, with the whole lines of the result streamed.
  static void streaming(const char* x, const char* divisor, int64_t count, char* out) {
    constexpr int kItem = sizeof(X);
    const auto step = [](auto... pointers) CANN_INLINE_LAMBDA { divide(pointers...); };
    const auto plainly = [&](int64_t first, int64_t few) {
      by_elements(x + first * kItem, divisor + first * kItem, few, out + first * kItem);
    };
    stream_blocks<kBlock, kItem, kItem, kItem>(count, step, plainly, out, x, divisor);
  }

  // Divides `runs` of x, which have gaps between them and more than half a block each, by
  // consecutive divisors.
  static CANN_HOT_LOOP void by_runs(const char* x, Axis runs, int64_t width, const char* divisor,
                                    char* out) {
    const int64_t bytes = width * sizeof(X);
    const bool keeps_memory_busy = sizeof(X) >= 4 && runs.stride <= 2 * bytes;
    const int64_t ahead = keeps_memory_busy ? 0 : (kLookahead / bytes + 1) * runs.stride;
    const auto step = [&](int64_t run, int64_t i) CANN_INLINE_LAMBDA {
      const char* const from = x + run * runs.stride + i * sizeof(X);
      prefetch_ahead<kBlock * sizeof(X)>(from, ahead);
      i += run * width;
      divide(out + i * sizeof(Out), from, divisor + i * sizeof(Divisor));
    };
    // A run's last block spills into the next one's place, so the last run is left out.
    const int64_t last = runs.size - 1;
    if (width > kBlock) {
      for (int64_t run = 0; run < last; ++run) {
        for (int64_t i = 0; i < width; i += kBlock) step(run, i);
      }
    } else {
#pragma GCC unroll 4
      for (int64_t run = 0; run < last; ++run) step(run, 0);
    }
    by_elements(x + last * runs.stride, divisor + last * width * sizeof(Divisor), width,
                out + last * width * sizeof(Out));
  }

  // Divides consecutive rows of at least kBlock elements, each by one of the divisors along `rows`.
  static void by_rows(const char* x, const char* divisor, Axis rows, int64_t width, char* out) {
    for (int64_t row = 0; row < rows.size; ++row) {
      Divisor repeated[kBlock];
      std::fill_n(repeated, kBlock, load<Divisor>(divisor + row * rows.stride));
      const auto constant = load_operand<Divisor>(reinterpret_cast<const char*>(repeated));
      const auto step = [&](int64_t i) CANN_INLINE_LAMBDA {
        store_as<Out>(out + i * sizeof(Out), load_operand<X>(x + i * sizeof(X)) / constant);
      };
      const int64_t last = (row + 1) * width - kBlock;
      int64_t i = row * width;
      for (; i + kBlock < last; i += 2 * kBlock) {
        prefetch_ahead<2 * kBlock * sizeof(X)>(x + i * sizeof(X));
        prefetch_ahead<2 * kBlock * sizeof(Out)>(out + i * sizeof(Out));
        step(i);
        step(i + kBlock);
      }
      if (i < last) step(i);
      step(last);
    }
  }

  // The same for a single dtype and rows of at least kShortestStream, whose lines are streamed.
  static void streaming_rows(const char* x, const char* divisor, Axis rows, int64_t width,
                             char* out) {
    constexpr int kItem = sizeof(X);
    for (int64_t row = 0; row < rows.size; ++row, x += width * kItem, out += width * kItem) {
      Divisor repeated[std::max(kBlock, kCacheLine / kItem)];  // enough for either end
      std::fill_n(repeated, std::size(repeated), load<Divisor>(divisor + row * rows.stride));
      const char* const divisors = reinterpret_cast<const char*>(repeated);
      const auto constant = load_operand<Divisor>(divisors);
      const auto step = [&](char* to, const char* from) CANN_INLINE_LAMBDA {
        store_as<Out>(to, load_operand<X>(from) / constant);
      };
      const auto plainly = [&](int64_t first, int64_t few) {
        by_elements(x + first * kItem, divisors, few, out + first * kItem);
      };
      stream_blocks<kBlock, kItem, kItem>(width, step, plainly, out, x);
    }
  }
};

}  // namespace cann_cpu
