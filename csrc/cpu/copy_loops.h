// The inner loops of the strided copy, one for each kind of layout. Weights are bytes of the
// output.
#pragma once

#include <algorithm>

#include "layout.h"
#include "scratch.h"
#include "simd.h"

namespace cann_cpu {

template <int kBytes>
using Size = std::integral_constant<int, kBytes>;
template <int kBytes>
using Unsigned = std::conditional_t<
    kBytes == 1, uint8_t,
    std::conditional_t<kBytes == 2, uint16_t, std::conditional_t<kBytes == 4, uint32_t, uint64_t>>>;

// Calls `body` with the largest power of two, up to a vector, that fits in `bytes`.
template <int kBytes = kVectorBytes, class Body>
CANN_INLINE void with_move_size(int64_t bytes, Body body) {
  if constexpr (kBytes > 1) {
    if (bytes < kBytes) return with_move_size<kBytes / 2>(bytes, body);
  }
  body(Size<kBytes>{});
}

template <int kBytes>
CANN_INLINE void move(char* to, const char* from) {
#if defined(__aarch64__)
  // GCC would take a plain copy through a pair of general registers.
  if constexpr (kBytes == 16) {
    const uint8x16_t bytes = vld1q_u8(reinterpret_cast<const uint8_t*>(from));
    return vst1q_u8(reinterpret_cast<uint8_t*>(to), bytes);
  }
#endif
  using Bytes =
      std::conditional_t<(kBytes > 8), Vec<uint64_t, std::max(kBytes, 16)>, Unsigned<kBytes>>;
  store(to, load<Bytes>(from));
}

// Copies at least kBytes, in moves of that size; the last overlaps the one before. Unlike memcpy it
// costs no call, and never bypasses the cache: that is for prepare_output to decide.
template <int kBytes>
CANN_INLINE void copy(char* to, const char* from, int64_t bytes) {
  if constexpr (kBytes == kVectorBytes) {
    int64_t i = 0;
    for (; i + 4 * kBytes <= bytes; i += 4 * kBytes) {
      for (int j = 0; j < 4 * kBytes; j += kBytes) move<kBytes>(to + i + j, from + i + j);
    }
    for (; i + kBytes < bytes; i += kBytes) move<kBytes>(to + i, from + i);
  } else {
    move<kBytes>(to, from);
  }
  move<kBytes>(to + bytes - kBytes, from + bytes - kBytes);
}

inline CANN_HOT_LOOP void copy(char* to, const char* from, int64_t bytes) {
  with_move_size(bytes, [&](auto size) { copy<decltype(size)::value>(to, from, bytes); });
}

// Fills `bytes` with repeats of its first `period`.
inline void repeat(char* data, int64_t period, int64_t bytes) {
  for (int64_t done = period; done < bytes;) {
    const int64_t count = std::min(period, bytes - done);
    copy(data + done, data, count);
    done += count;
    if (period < 2048) period = done;
  }
}

// With the stride a constant, the compiler vectorises this into shuffles.
template <int kBytes, int kStep>
void copy_every(char* __restrict to, const char* __restrict from, int64_t count) {
  typedef Unsigned<kBytes> Element __attribute__((aligned(1), may_alias));
  for (int64_t i = 0; i < count; ++i) {
    reinterpret_cast<Element*>(to)[i] = reinterpret_cast<const Element*>(from)[i * kStep];
  }
}

// Copies `unit` bytes for each step along `rows`.
template <int kBytes>
CANN_HOT_LOOP void copy_rows(char* to, const char* from, Axis rows, int64_t unit) {
  if (unit != kBytes) {
    int64_t i = 0;
    if constexpr (kBytes < kVectorBytes) {
      // One move that is too long will do, where the next row overwrites the excess.
      if (rows.weight == unit && rows.stride >= unit) {
#pragma GCC unroll 4
        for (; i < rows.size - 1; ++i) move<2 * kBytes>(to + i * unit, from + i * rows.stride);
      }
    }
    for (; i < rows.size; ++i) {
      copy<kBytes>(to + i * rows.weight, from + i * rows.stride, unit);
    }
    return;
  }
  if constexpr (kBytes <= 8) {
    if (rows.weight == kBytes) {
      if (rows.stride == 2 * kBytes) return copy_every<kBytes, 2>(to, from, rows.size);
      if (rows.stride == 3 * kBytes) return copy_every<kBytes, 3>(to, from, rows.size);
      if (rows.stride == 4 * kBytes) return copy_every<kBytes, 4>(to, from, rows.size);
    }
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < rows.size; ++i)
    move<kBytes>(to + i * rows.weight, from + i * rows.stride);
}

inline void copy_rows(char* to, const char* from, Axis rows, int64_t unit) {
  with_move_size(unit, [&](auto size) { copy_rows<decltype(size)::value>(to, from, rows, unit); });
}

// The converse of copy_every.
template <int kBytes, int kTimes>
void repeat_each(char* __restrict to, const char* __restrict from, int64_t count) {
  typedef Unsigned<kBytes> Element __attribute__((aligned(1), may_alias));
  for (int64_t i = 0; i < count; ++i) {
    for (int j = 0; j < kTimes; ++j) {
      reinterpret_cast<Element*>(to)[i * kTimes + j] = reinterpret_cast<const Element*>(from)[i];
    }
  }
}

// Fills `bytes` with one element for each step along `rows`, in stores of kBytes.
template <int kUnit, int kBytes>
CANN_HOT_LOOP void splat_rows(char* to, const char* from, Axis rows, int64_t bytes) {
  if constexpr (kBytes == 2 * kUnit || kBytes == 4 * kUnit) {
    if (rows.stride == kUnit && rows.weight == bytes) {
      if (bytes == kBytes) return repeat_each<kUnit, kBytes / kUnit>(to, from, rows.size);
      if (bytes == 3 * kUnit) return repeat_each<kUnit, 3>(to, from, rows.size);
    }
  }
  for (int64_t row = 0; row < rows.size; ++row, to += rows.weight) {
    const auto element = load<Unsigned<kUnit>>(from + row * rows.stride);
    const auto pattern = splat<Vec<Unsigned<kUnit>, std::max(kBytes, 16)>>(element);
    std::memcpy(to, &pattern, kBytes);
    if constexpr (kBytes == kVectorBytes) {
      int64_t i = kBytes;
      for (; i + 2 * kBytes < bytes; i += 2 * kBytes) {
        store(to + i, pattern);
        store(to + i + kBytes, pattern);
      }
      if (i + kBytes < bytes) store(to + i, pattern);
    }
    std::memcpy(to + bytes - kBytes, &pattern, kBytes);
  }
}

inline void splat_rows(char* to, const char* from, Axis rows, int64_t unit, int64_t bytes) {
  with_move_size<8>(unit, [&](auto lane) {
    with_move_size(bytes, [&](auto size) {
      splat_rows<decltype(lane)::value, decltype(size)::value>(to, from, rows, bytes);
    });
  });
}

// A transposition to a few columns, which reads them all at once.
template <int kUnit>
CANN_HOT_LOOP void interleave(char* to, const char* from, Axis rows, Axis columns) {
  for (int64_t row = 0; row < rows.size; ++row, to += rows.weight, from += rows.stride) {
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      if (i == columns.size) break;
      move<kUnit>(to + i * kUnit, from + i * columns.stride);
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

constexpr int kBandBytes = 4 * kCacheLine;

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
      for (int64_t line = 0; line < rows.size * kUnit; line += kCacheLine) {
        for (int i = 0; i < kSide; ++i) prefetch(source, (i + 16) * columns.stride + line);
      }
      for (int64_t row = 0; row < rows.size; row += kSide) {
        row = std::min(row, rows.size - kSide);
        transpose_square<kUnit>(tile + row * kPitch + column * kUnit, kPitch, source + row * kUnit,
                                columns.stride);
      }
    }
    copy_rows(to + left * kUnit, tile, {rows.size, kPitch, rows.weight}, width * kUnit);
  }
}

// The same for any unit and strides, an element at a time.
inline void copy_band(char* to, const char* from, Axis rows, Axis columns, int64_t unit) {
  for (int64_t left = 0; left < columns.size; left += 16) {
    const Axis span{std::min<int64_t>(16, columns.size - left), columns.stride, columns.weight};
    const char* source = from + left * columns.stride;
    for (int64_t line = 0; line < rows.size * rows.stride; line += kCacheLine) {
      for (int i = 0; i < 16; ++i) prefetch(source, (i + 16) * columns.stride + line);
    }
    for (int64_t row = 0; row < rows.size; ++row) {
      copy_rows(to + left * columns.weight + row * rows.weight, source + row * rows.stride, span,
                unit);
    }
  }
}

}  // namespace cann_cpu
