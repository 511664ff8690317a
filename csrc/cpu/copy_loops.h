// The inner loops of the strided copy, for rows and splats. A unit is the bytes that are contiguous
// in both the input and the output. All strides are in bytes, and a vector is a ShortVec.
#pragma once

#include <algorithm>

#include "layout.h"
#include "prefetch.h"
#include "simd.h"
#include "streams.h"

namespace cann_cpu {

template <int kBytes>
using Unsigned = std::conditional_t<
    kBytes == 1, uint8_t,
    std::conditional_t<kBytes == 2, uint16_t, std::conditional_t<kBytes == 4, uint32_t, uint64_t>>>;

// For loops that are left to the compiler to vectorise.
template <int kBytes>
struct Unaligned {
  typedef Unsigned<kBytes> type __attribute__((aligned(1), may_alias));
};

// Calls `body` with the largest power of two, up to kBytes, that fits in `bytes`.
template <int kBytes, class Body>
CANN_INLINE void with_move_size(int64_t bytes, Body body) {
  if constexpr (kBytes > 1) {
    if (bytes < kBytes) return with_move_size<kBytes / 2>(bytes, body);
  }
  body(Constant<kBytes>{});
}

template <int kBytes>
CANN_INLINE auto load_bytes(const char* from) {
  if constexpr (kBytes <= 8) {
    return load<Unsigned<kBytes>>(from);
  } else {
#if defined(__aarch64__)
    // GCC would take a plain copy through a pair of general registers.
    return vld1q_u8(reinterpret_cast<const uint8_t*>(from));
#else
    return load<Vec<uint8_t, kBytes>>(from);
#endif
  }
}

template <int kBytes>
CANN_INLINE void move(char* to, const char* from) {
  store(to, load_bytes<kBytes>(from));
}

// With the stride a constant, the compiler vectorises this into shuffles.
template <int kBytes, int kStep>
void copy_every(char* __restrict to, const char* __restrict from, int64_t count) {
  using Element = typename Unaligned<kBytes>::type;
  for (int64_t i = 0; i < count; ++i) {
    reinterpret_cast<Element*>(to)[i] = reinterpret_cast<const Element*>(from)[i * kStep];
  }
}

// Copies `unit` bytes, from kBytes to less than twice that, for each step along `rows`.
template <int kBytes>
CANN_HOT_LOOP void copy_narrow_rows(char* to, const char* from, Axis rows, int64_t unit) {
  int64_t i = 0;
  if (rows.out_stride == unit && rows.stride >= unit) {
    if (unit != kBytes) {
      // One move that is too long will do, where the next row overwrites the excess.
#pragma GCC unroll 4
      for (; i < rows.size - 1; ++i) {
        if (kBytes >= 8) prefetch(from + i * rows.stride);
        move<2 * kBytes>(to + i * unit, from + i * rows.stride);
      }
    } else if constexpr (kBytes <= 8) {
      if (rows.stride == 2 * kBytes) return copy_every<kBytes, 2>(to, from, rows.size);
      if (rows.stride == 3 * kBytes) return copy_every<kBytes, 3>(to, from, rows.size);
      if (rows.stride == 4 * kBytes) return copy_every<kBytes, 4>(to, from, rows.size);
    }
  }
  if (unit == kBytes) {
#pragma GCC unroll 4
    for (; i < rows.size; ++i) move<kBytes>(to + i * rows.out_stride, from + i * rows.stride);
  }
  for (const int64_t last = unit - kBytes; i < rows.size; ++i) {
    move<kBytes>(to + i * rows.out_stride, from + i * rows.stride);
    move<kBytes>(to + i * rows.out_stride + last, from + i * rows.stride + last);
  }
}

// The same for at least a vector. The last move of a row overlaps the one before.
inline CANN_HOT_LOOP void copy_wide_rows(char* to, const char* from, Axis rows, int64_t unit) {
  // Many rows prefetch a later row. A few, such as attention heads, prefetch what follows each.
  const bool are_many = rows.size * unit > kPrefetchDistance;
  const int64_t ahead = are_many ? kPrefetchDistance / unit * rows.stride : kPrefetchDistance;
  const int64_t last = unit - kShortVectorBytes;
  for (int64_t row = 0; row < rows.size; ++row, to += rows.out_stride, from += rows.stride) {
    for (int64_t at = 0; at < last; at += kShortVectorBytes) {
      prefetch(from + at, ahead);
      move<kShortVectorBytes>(to + at, from + at);
    }
    prefetch(from + last, ahead);
    move<kShortVectorBytes>(to + last, from + last);
  }
}

// From this many bytes on, the hardware prefetcher follows a row by itself.
constexpr int64_t kLongRow = 1024;

// The same for at least kLongRow bytes, a cache line from each stream in turn.
inline CANN_HOT_LOOP void copy_long_rows(char* to, const char* from, Axis rows, int64_t unit) {
  in_streams(rows.size, unit, [=](int64_t first, int64_t distance, auto count) CANN_INLINE_LAMBDA {
    const auto move_lines = [&](int64_t at) CANN_INLINE_LAMBDA {
      for (int64_t i = 0, row = first; i < count; ++i, row += distance) {
        for (int j = 0; j < kCacheLine; j += kShortVectorBytes) {
          move<kShortVectorBytes>(to + row * rows.out_stride + at + j,
                                  from + row * rows.stride + at + j);
        }
      }
    };
    for (int64_t at = 0; at < unit - kCacheLine; at += kCacheLine) move_lines(at);
    move_lines(unit - kCacheLine);
  });
}

// Copies `unit` bytes for each step along `rows`.
inline void copy_rows(char* to, const char* from, Axis rows, int64_t unit) {
  if (unit >= kLongRow) return copy_long_rows(to, from, rows, unit);
  if (unit >= kShortVectorBytes) return copy_wide_rows(to, from, rows, unit);
  with_move_size<kShortVectorBytes / 2>(
      unit, [&](auto size) { copy_narrow_rows<decltype(size)::value>(to, from, rows, unit); });
}

inline void copy(char* to, const char* from, int64_t bytes) { copy_rows(to, from, kOnce, bytes); }

// Fills `bytes` with repeats of its first `period`, which doubles until it is a long row.
inline void repeat(char* data, int64_t period, int64_t bytes) {
  for (; period < 2 * kLongRow && 2 * period <= bytes; period *= 2)
    copy(data + period, data, period);
  const int64_t whole = bytes / period;
  copy_rows(data + period, data, {whole - 1, 0, period}, period);
  if (whole * period < bytes) copy(data + whole * period, data, bytes - whole * period);
}

// The converse of copy_every.
template <int kBytes, int kTimes>
CANN_INLINE void repeat_each(char* __restrict to, const char* __restrict from, int64_t count) {
  using Element = typename Unaligned<kBytes>::type;
  for (int64_t i = 0; i < count; ++i) {
    for (int j = 0; j < kTimes; ++j) {
      reinterpret_cast<Element*>(to)[i * kTimes + j] = reinterpret_cast<const Element*>(from)[i];
    }
  }
}

// The same, in streams of small blocks.
template <int kBytes, int kTimes>
void repeat_each_in_streams(char* to, const char* from, int64_t count) {
  constexpr int kRead = 2 * kCacheLine, kWritten = kRead * kTimes, kBlock = kRead / kBytes;
  const int64_t blocks = count / kBlock;
  in_streams(blocks, kWritten, [=](int64_t block, int64_t distance, int streams) {
    for (int i = 0; i < streams; ++i, block += distance) {
      repeat_each<kBytes, kTimes>(to + block * kWritten, from + block * kRead, kBlock);
    }
  });
  repeat_each<kBytes, kTimes>(to + blocks * kWritten, from + blocks * kRead, count % kBlock);
}

// For each step along `rows`, fills `bytes` with one unit. Unless kBytes is a whole vector, `bytes`
// is less than twice that.
template <int kUnit, int kBytes>
CANN_HOT_LOOP void splat_rows(char* to, const char* from, Axis rows, int64_t bytes) {
  if (rows.stride == kUnit && rows.out_stride == bytes) {
    if (bytes == 2 * kUnit) return repeat_each_in_streams<kUnit, 2>(to, from, rows.size);
    if (bytes == 3 * kUnit) return repeat_each_in_streams<kUnit, 3>(to, from, rows.size);
    if (bytes == 4 * kUnit) return repeat_each_in_streams<kUnit, 4>(to, from, rows.size);
  }
  const int64_t last = bytes - kBytes;
  for (int64_t row = 0; row < rows.size; ++row, to += rows.out_stride, from += rows.stride) {
    const auto pattern =
        splat<Vec<Unsigned<kUnit>, std::max(kBytes, 16)>>(load<Unsigned<kUnit>>(from));
    std::memcpy(to, &pattern, kBytes);
    if constexpr (kBytes == kShortVectorBytes) {
      for (int64_t at = kBytes; at < last; at += kBytes) store(to + at, pattern);
    }
    std::memcpy(to + last, &pattern, kBytes);
  }
}

}  // namespace cann_cpu
