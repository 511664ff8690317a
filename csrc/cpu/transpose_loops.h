// The inner loops of the strided copy for inputs whose densest axis is not the result's.
#pragma once

#include <algorithm>

#include "copy_loops.h"
#include "gather.h"
#include "scratch.h"

namespace cann_cpu {

constexpr int kMostInterleavedColumns = 8;

// With the count of columns a constant, the compiler unrolls them. If that is 3 or a power of two,
// it vectorises this into shuffles, provided that it has not unrolled the rows first.
template <int kUnit, int kColumns>
CANN_INLINE void zip(char* __restrict to, const char* __restrict from, int64_t rows,
                     int64_t stride) {
  using Element = typename Unaligned<kUnit>::type;
#pragma GCC unroll 1
  for (int64_t row = 0; row < rows; ++row) {
    for (int i = 0; i < kColumns; ++i) {
      reinterpret_cast<Element*>(to)[row * kColumns + i] =
          reinterpret_cast<const Element*>(from + i * stride)[row];
    }
  }
}

// A transposition to a few columns, which reads them all at once. The rows are consecutive on both
// sides.
template <int kUnit, int kColumns>
CANN_HOT_LOOP void interleave_dense(char* to, const char* from, Axis rows, Axis columns) {
  constexpr int kRead = 2 * kCacheLine, kRows = kRead / kUnit;
  int64_t left = rows.size;
  for (; left >= kRows; left -= kRows, from += kRead, to += kColumns * kRead) {
    for (int i = 0; i < kColumns; ++i)
      prefetch_ahead<kRead>(from + i * columns.stride, kStrandLookahead);
    zip<kUnit, kColumns>(to, from, kRows, columns.stride);
  }
  zip<kUnit, kColumns>(to, from, left, columns.stride);
}

// The same for any rows.
template <int kUnit>
CANN_HOT_LOOP void interleave(char* to, const char* from, Axis rows, Axis columns) {
  for (int64_t row = 0; row < rows.size; ++row, to += rows.weight, from += rows.stride) {
    if (const int64_t turn = row % kMostInterleavedColumns; turn < columns.size) {
      prefetch(from + turn * columns.stride, kStrandLookahead);
    }
#pragma GCC unroll 8
    for (int i = 0; i < kMostInterleavedColumns; ++i) {
      if (i == columns.size) break;
      move<kUnit>(to + i * kUnit, from + i * columns.stride);
    }
  }
}

using Interleaver = void (*)(char* to, const char* from, Axis rows, Axis columns);

// The loop for rows of from 2 to kColumns elements, or null if none pays.
template <int kUnit, int kColumns = kMostInterleavedColumns>
Interleaver find_interleaver(Axis rows, int64_t columns) {
  if constexpr (kColumns > 2) {
    if (columns < kColumns) return find_interleaver<kUnit, kColumns - 1>(rows, columns);
  }
  if (rows.stride == kUnit && rows.weight == kColumns * kUnit)
    return interleave_dense<kUnit, kColumns>;
  if constexpr (kUnit >= 4) return interleave<kUnit>;
  return nullptr;
}

// Interleaves units of at least a ShortVec. The columns are streams enough, so there are no
// strands.
inline CANN_HOT_LOOP void interleave_runs(char* to, const char* from, Axis rows, Axis columns,
                                          int64_t unit) {
  const bool too_many_to_follow = columns.size > 16;
  for (int64_t row = 0; row < rows.size; ++row, to += rows.weight, from += rows.stride) {
    for (int64_t i = 0; i < columns.size; ++i) {
      const char* const source = from + i * columns.stride;
      if (too_many_to_follow) prefetch_stretch(source, 2 * kStrandLookahead, unit);
      copy_scattered_rows(to + i * columns.weight, source, kOnce, unit);
    }
  }
}

// Transposes a square of 16-byte rows in registers.
template <int kUnit>
CANN_INLINE void transpose_square(char* to, int64_t to_pitch, const char* from, int64_t pitch) {
  constexpr int kSide = 16 / kUnit;
  using Row = Vec<Unsigned<kUnit>, 16>;
  Row rows[kSide], mixed[kSide];
  for (int i = 0; i < kSide; ++i) rows[i] = load<Row>(from + i * pitch);
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    for (int i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = shuffle<Interleave<0>>(rows[i], rows[i + kSide / 2]);
      mixed[2 * i + 1] = shuffle<Interleave<1>>(rows[i], rows[i + kSide / 2]);
    }
    for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
  for (int i = 0; i < kSide; ++i) store(to + i * to_pitch, rows[i]);
}

// Transposes a band of at most kBandBytes of `rows`, which are consecutive in the input, across all
// `columns`. Tiles are staged so that both sides see whole cache lines: with strides that are
// powers of two, half-used lines would evict each other.
template <int kUnit>
void transpose_band(char* to, const char* from, Axis rows, Axis columns) {
  constexpr int kSide = 16 / kUnit, kWidth = std::min(kBandBytes / kUnit, 64);
  constexpr int kPitch = kWidth * kUnit;
  alignas(kCacheLine) char tile[kBandBytes * kWidth];
  for (int64_t left = 0; left < columns.size; left += kWidth) {
    left = std::min(left, columns.size - kSide);
    const int64_t width = std::min<int64_t>(kWidth, columns.size - left);
    for (int64_t column = 0; column < width; column += kSide) {
      column = std::min(column, width - kSide);
      const char* source = from + (left + column) * columns.stride;
      for (int i = 0; i < kSide; ++i) {
        prefetch_stretch(source, (i + 16) * columns.stride, rows.size * kUnit);
      }
      for (int64_t row = 0; row < rows.size; row += kSide) {
        row = std::min(row, rows.size - kSide);
        transpose_square<kUnit>(tile + row * kPitch + column * kUnit, kPitch, source + row * kUnit,
                                columns.stride);
      }
    }
    if (width < kWidth) {
      copy_rows(to + left * kUnit, tile, {rows.size, kPitch, rows.weight}, width * kUnit);
      continue;
    }
    for (int64_t row = 0; row < rows.size; ++row) {
      char* const target = to + row * rows.weight + left * kUnit;
      prefetch_stretch(target, kPitch, kPitch);  // There are too many rows for the CPU to follow.
      for (int at = 0; at < kPitch; at += kShortVectorBytes) {
        move<kShortVectorBytes>(target + at, tile + row * kPitch + at);
      }
    }
  }
}

// The same for any unit and strides, an element at a time.
inline void copy_band(char* to, const char* from, Axis rows, Axis columns, int64_t unit) {
  for (int64_t left = 0; left < columns.size; left += 16) {
    const Axis span{std::min<int64_t>(16, columns.size - left), columns.stride, columns.weight};
    const char* source = from + left * columns.stride;
    char* target = to + left * columns.weight;
    if (unit >= kShortVectorBytes) {
      // Prefetch the next 16 columns. If there are no more, prefetch further down these.
      const int64_t ahead = columns.size > 16 ? 16 * columns.stride : kStrandLookahead;
      for (int64_t row = 0; row < rows.size; ++row, target += rows.weight, source += rows.stride) {
        copy_scattered_rows(target, source, span, unit, ahead);
      }
      continue;
    }
    for (int i = 0; i < 16; ++i) {
      prefetch_stretch(source, (i + 16) * columns.stride, rows.size * rows.stride);
    }
    for (int64_t row = 0; row < rows.size; ++row, target += rows.weight, source += rows.stride) {
      copy_rows(target, source, span, unit);
    }
  }
}

}  // namespace cann_cpu
