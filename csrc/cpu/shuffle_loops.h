// The inner loop of the strided copy for rows so near each other that one vector holds several. A
// byte shuffle closes the gaps between them, repeats each, or both.
#pragma once

#include <algorithm>

#include "layout.h"
#include "lookup.h"
#include "simd.h"

namespace cann_cpu {

// From this width on, rows of the result are written as fast without shuffles.
constexpr int64_t kWideRow = kWindowBytes == kCacheLine ? 2 * kCacheLine : 16;

// For each step along `rows`, fills its weight with repeats of `unit` bytes. Returns how many rows
// are done: none if it would not pay, and never the last, since each move reaches past its rows.
inline CANN_HOT_LOOP int64_t shuffle_rows(char* to, const char* from, Axis rows, int64_t unit) {
  if (!kShufflesBytes || rows.weight >= kWideRow || rows.stride < unit ||
      rows.stride + unit > kWindowBytes || rows.size * rows.weight < 16 * kWindowBytes) {
    return 0;
  }
  const int64_t held = (kWindowBytes - unit) / rows.stride + 1, written = held * rows.weight;
  if (written < kWindowBytes / 16 * unit) return 0;  // Plain moves would touch fewer lines.
  const int64_t last = rows.size - held - kWindowBytes / unit;
  if (last < 2 * held) return 0;  // The table takes as long as a window.

  // Where each byte of the result lies in a window on `held` rows of the input.
  alignas(kCacheLine) uint8_t picks[kWindowBytes * kWideRow];
  uint8_t first_row[kWideRow] = {};
  for (int64_t i = 1; i < rows.weight; ++i) {
    first_row[i] = first_row[i - 1] + 1 == unit ? 0 : first_row[i - 1] + 1;
  }
  store(picks + written, Window{});
  for (int64_t row = 0; row < held; ++row) {
    for (int64_t at = 0; at < rows.weight; at += kWindowBytes) {
      store(picks + row * rows.weight + at,
            load<Window>(first_row + at) + uint8_t(row * rows.stride));
    }
  }

  const Window first_picks = load<Window>(picks);
  int64_t done = 0;
  if (written <= kWindowBytes) {
#pragma GCC unroll 4
    for (; done < last; done += held) {
      store(to + done * rows.weight, pick(load<Window>(from + done * rows.stride), first_picks));
    }
  }
  for (; done < last; done += held) {
    const Window window = load<Window>(from + done * rows.stride);
    for (int64_t at = 0; at < written; at += kWindowBytes) {
      store(to + done * rows.weight + at, pick(window, load<Window>(picks + at)));
    }
  }
  return done;
}

}  // namespace cann_cpu
