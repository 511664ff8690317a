// The inner loops of the strided copy for inputs whose densest axis is not the output's.
#pragma once

#include <algorithm>

#include "copy_loops.h"
#include "gather.h"
#include "prefetch.h"

namespace cann_cpu {

// With the count of columns a constant, the compiler vectorises this into shuffles, provided that
// it has not unrolled the rows first.
template <int kUnit, int kColumns>
CANN_HOT_LOOP void interleave_columns(char* __restrict to, const char* __restrict from,
                                      int64_t rows, int64_t stride) {
  using Element = typename Unaligned<kUnit>::type;
#pragma GCC unroll 1
  for (int64_t row = 0; row < rows; ++row) {
    for (int i = 0; i < kColumns; ++i) {
      reinterpret_cast<Element*>(to)[row * kColumns + i] =
          reinterpret_cast<const Element*>(from + i * stride)[row];
    }
  }
}

// Interleaves 2, 3 or 4 contiguous columns, as from planar to packed pixels.
inline void interleave(char* to, const char* from, int64_t rows, Axis columns, int64_t unit) {
  with_move_size<8>(unit, [&](auto size) {
    constexpr int kUnit = decltype(size)::value;
    if (columns.size == 2) return interleave_columns<kUnit, 2>(to, from, rows, columns.stride);
    if (columns.size == 3) return interleave_columns<kUnit, 3>(to, from, rows, columns.stride);
    interleave_columns<kUnit, 4>(to, from, rows, columns.stride);
  });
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

// Transposes at most kTileBytes of `rows`, which are contiguous in the input, across all `columns`.
// Each tile goes through a buffer, so that both sides see whole cache lines: with power-of-two
// strides, half-used lines would evict each other.
template <int kUnit>
void transpose_tiles(char* to, const char* from, Axis rows, Axis columns) {
  constexpr int kSide = 16 / kUnit, kWidth = std::min(kTileBytes / kUnit, 64);
  constexpr int kPitch = kWidth * kUnit;
  alignas(kCacheLine) char tile[kTileBytes * kWidth];
  for (int64_t left = 0; left < columns.size; left += kWidth) {
    left = std::min(left, columns.size - kSide);
    const int64_t width = std::min<int64_t>(kWidth, columns.size - left);
    for (int64_t column = 0; column < width; column += kSide) {
      column = std::min(column, width - kSide);
      const char* source = from + (left + column) * columns.stride;
      for (int i = 0; i < kSide; ++i) {
        prefetch_to_l2(source, (i + 16) * columns.stride, rows.size * kUnit);
      }
      for (int64_t row = 0; row < rows.size; row += kSide) {
        row = std::min(row, rows.size - kSide);
        transpose_square<kUnit>(tile + row * kPitch + column * kUnit, kPitch, source + row * kUnit,
                                columns.stride);
      }
    }
    if (width < kWidth) {
      copy_rows(to + left * kUnit, tile, {rows.size, kPitch, rows.out_stride}, width * kUnit);
      continue;
    }
    for (int64_t row = 0; row < rows.size; ++row) {
      char* const target = to + row * rows.out_stride + left * kUnit;
      prefetch_to_l2(target, kPitch, kPitch);  // too many rows for the hardware prefetcher
      for (int at = 0; at < kPitch; at += kShortVectorBytes) {
        move<kShortVectorBytes>(target + at, tile + row * kPitch + at);
      }
    }
  }
}

// The same for any unit and strides, a unit at a time.
inline void transpose_units(char* to, const char* from, Axis rows, Axis columns, int64_t unit) {
  for (int64_t left = 0; left < columns.size; left += 16) {
    const Axis tile{std::min<int64_t>(16, columns.size - left), columns.stride, columns.out_stride};
    const char* source = from + left * columns.stride;
    char* target = to + left * columns.out_stride;
    for (int i = 0; i < 16; ++i) {
      prefetch_to_l2(source, (i + 16) * columns.stride, rows.size * rows.stride);
    }
    for (int64_t row = 0; row < rows.size;
         ++row, target += rows.out_stride, source += rows.stride) {
      copy_rows(target, source, tile, unit);
    }
  }
}

}  // namespace cann_cpu
