// The inner loops of the strided copy, for rows, repeats and splats. Weights are bytes of the
// output, and a vector is a ShortVec.
#pragma once

#include <algorithm>

#include "layout.h"
#include "scratch.h"
#include "shuffle_loops.h"
#include "simd.h"
#include "strands.h"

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

// Calls `body` with the largest power of two, up to a vector, that fits in `bytes`.
template <int kBytes = kShortVectorBytes, class Body>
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
  if (rows.weight == unit && rows.stride >= unit) {
    if constexpr (kBytes <= 8) {
      if (unit == kBytes) {
        if (rows.stride == 2 * kBytes) return copy_every<kBytes, 2>(to, from, rows.size);
        if (rows.stride == 3 * kBytes) return copy_every<kBytes, 3>(to, from, rows.size);
        if (rows.stride == 4 * kBytes) return copy_every<kBytes, 4>(to, from, rows.size);
      }
    }
    i = shuffle_rows(to, from, rows, unit);
    if (unit != kBytes) {
      // One move that is too long will do, where the next row overwrites the excess.
#pragma GCC unroll 4
      for (; i < rows.size - 1; ++i) {
        if (kBytes >= 16) prefetch(from + i * rows.stride);
        move<2 * kBytes>(to + i * unit, from + i * rows.stride);
      }
    }
  }
  if (unit == kBytes) {
#pragma GCC unroll 4
    for (; i < rows.size; ++i) move<kBytes>(to + i * rows.weight, from + i * rows.stride);
  }
  for (const int64_t last = unit - kBytes; i < rows.size; ++i) {
    move<kBytes>(to + i * rows.weight, from + i * rows.stride);
    move<kBytes>(to + i * rows.weight + last, from + i * rows.stride + last);
  }
}

// Copies kRows rows of at least a vector, as far apart as `steps` says. Unlike memcpy it never
// bypasses the cache: that is for prepare_output to decide.
template <int kRows, int kCopies = 1>
CANN_INLINE void copy_strands(char* to, const char* from, Axis steps, int64_t bytes,
                              Copies<kCopies> copies = {}) {
  const auto read = [=](int row, int64_t at) CANN_INLINE_LAMBDA {
    return load_bytes<kShortVectorBytes>(from + row * steps.stride + at);
  };
  write_rows<kRows, 1>(to, steps.weight, bytes, read, copies);
}

template <int kCopies>
CANN_HOT_LOOP void fan_out_rows(char* to, const char* from, Axis rows, Copies<kCopies> copies,
                                int64_t unit) {
  const auto body = [=](int64_t row, int64_t distance, auto count) CANN_INLINE_LAMBDA {
    const Axis steps{count, distance * rows.stride, distance * rows.weight};
    copy_strands<decltype(count)::value>(to + row * rows.weight, from + row * rows.stride, steps,
                                         unit, copies);
  };
  if (unit < 2 * kShortestStrand) return in_strands<2, true>(rows.size, kCopies * unit, body);
  for (int64_t row = 0; row < rows.size; ++row) body(row, 0, Constant<1>{});
}

// Copies `unit` bytes, at least a vector, for each step along `rows` and each of at least two
// `copies`. One read serves two copies, or the last three.
inline void fan_out(char* to, const char* from, Axis rows, Axis copies, int64_t unit) {
  const int64_t pairs = copies.size / 2 - copies.size % 2;
  for (int64_t pair = 0; pair < pairs; ++pair, to += 2 * copies.weight) {
    fan_out_rows(to, from, rows, Copies<2>{copies.weight}, unit);
  }
  if (copies.size % 2 != 0) fan_out_rows(to, from, rows, Copies<3>{copies.weight}, unit);
}

// Copies `unit` bytes, at least a vector, for each step along `rows` and, inside that, `inner`.
inline CANN_HOT_LOOP void copy_wide_rows(char* to, const char* from, Axis rows, Axis inner,
                                         int64_t unit) {
  const bool are_scattered = inner.stride >= kStrandLookahead && unit < kLongRun;
  const auto body = [=](int64_t row, int64_t distance, auto count) CANN_INLINE_LAMBDA {
    const Axis steps{count, distance * rows.stride, distance * rows.weight};
    for (int64_t i = 0; i < inner.size; ++i) {
      for (int strand = 0; are_scattered && strand < count; ++strand) {
        prefetch_stretch(from + row * rows.stride + strand * steps.stride, (i + 16) * inner.stride,
                         unit);
      }
      copy_strands<decltype(count)::value>(to + row * rows.weight + i * inner.weight,
                                           from + row * rows.stride + i * inner.stride, steps,
                                           unit);
    }
  };
  in_strands(rows.size, inner.size * unit, body);
}

// Copies rows of at least a vector that are too few, or too far apart, for the CPU to see a stream
// in them. Each asks for what lies `ahead` bytes on, if that is given.
CANN_INLINE void copy_scattered_rows(char* to, const char* from, Axis rows, int64_t unit,
                                     int64_t ahead = 0) {
  const int64_t last = unit - kShortVectorBytes;
  for (int64_t row = 0; row < rows.size; ++row, to += rows.weight, from += rows.stride) {
    for (int64_t at = 0; at < last; at += kShortVectorBytes) {
      if (ahead != 0) prefetch(from + at, ahead);
      move<kShortVectorBytes>(to + at, from + at);
    }
    if (ahead != 0) prefetch(from + last, ahead);
    move<kShortVectorBytes>(to + last, from + last);
  }
}

// Copies `unit` bytes for each step along `rows`.
inline void copy_rows(char* to, const char* from, Axis rows, int64_t unit) {
  if (unit >= kVectorBytes) {
    const bool pays_for_strands = rows.size * unit >= kStrands * kShortestStrand;
    return pays_for_strands ? copy_wide_rows(to, from, rows, kOnce, unit)
                            : copy_scattered_rows(to, from, rows, unit);
  }
  with_move_size<kVectorBytes / 2>(
      unit, [&](auto size) { copy_narrow_rows<decltype(size)::value>(to, from, rows, unit); });
}

inline void copy(char* to, const char* from, int64_t bytes) { copy_rows(to, from, kOnce, bytes); }

// Writes each of `copies` of a row that stays in the first cache, in order, for each step along
// `rows`. A row has at least four vectors of the full width.
inline CANN_HOT_LOOP void repeat_in_order(char* to, const char* from, Axis rows, Axis copies,
                                          int64_t unit) {
  constexpr int kBatch = 4;
  const int64_t last = unit - kBatch * kVectorBytes;
  for (int64_t row = 0; row < rows.size; ++row, to += rows.weight, from += rows.stride) {
    for (int64_t copy = 0; copy < copies.size; ++copy) {
      char* const target = to + copy * copies.weight;
      const auto write = [&](int64_t at) CANN_INLINE_LAMBDA {
        U8 held[kBatch];
        for (int i = 0; i < kBatch; ++i) held[i] = load<U8>(from + at + i * kVectorBytes);
        for (int i = 0; i < kBatch; ++i) store(target + at + i * kVectorBytes, held[i]);
      };
      move<kVectorBytes>(target, from);
      for (int64_t at = -uintptr_t(target) % kVectorBytes; at < last; at += kBatch * kVectorBytes)
        write(at);
      write(last);
    }
  }
}

// Fills `bytes` with repeats of its first `period`.
inline void repeat(char* data, int64_t period, int64_t bytes) {
  for (; period < 2048 && 2 * period <= bytes; period *= 2) copy(data + period, data, period);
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

template <int kBytes, int kTimes>
void repeat_each_in_strands(char* to, const char* from, int64_t count) {
  constexpr int kRead = 2 * kCacheLine, kWritten = kRead * kTimes, kEach = kRead / kBytes;
  const int64_t turns = count * kBytes * kTimes < kStrands * kShortestStrand ? 0 : count / kEach;
  in_strands(turns, kWritten, [=](int64_t turn, int64_t distance, int strands) {
    for (int i = 0; i < strands; ++i, turn += distance) {
      repeat_each<kBytes, kTimes>(to + turn * kWritten, from + turn * kRead, kEach);
    }
  });
  repeat_each<kBytes, kTimes>(to + turns * kWritten, from + turns * kRead, count - turns * kEach);
}

// Whether repeat_each can fill `bytes` of each of these rows.
inline bool has_own_splat(Axis rows, int64_t unit, int64_t bytes) {
  return rows.stride == unit && rows.weight == bytes && bytes <= 4 * unit;
}

// Fills `bytes`, from kBytes to less than twice that, with one element for each step along `rows`.
template <int kUnit, int kBytes>
CANN_HOT_LOOP void splat_narrow_rows(char* to, const char* from, Axis rows, int64_t bytes) {
  if constexpr (kBytes == 2 * kUnit || kBytes == 4 * kUnit) {
    if (has_own_splat(rows, kUnit, bytes)) {
      if (bytes == 3 * kUnit) return repeat_each_in_strands<kUnit, 3>(to, from, rows.size);
      return repeat_each_in_strands<kUnit, kBytes / kUnit>(to, from, rows.size);
    }
  }
  for (int64_t row = 0; row < rows.size; ++row, to += rows.weight) {
    const auto element = load<Unsigned<kUnit>>(from + row * rows.stride);
    const auto pattern = splat<Vec<Unsigned<kUnit>, 16>>(element);
    std::memcpy(to, &pattern, kBytes);
    std::memcpy(to + bytes - kBytes, &pattern, kBytes);
  }
}

// The same for at least a vector.
template <int kUnit>
CANN_HOT_LOOP void splat_wide_rows(char* to, const char* from, Axis rows, int64_t bytes) {
  using Pattern = ShortVec<Unsigned<kUnit>>;
  in_strands(rows.size, bytes, [=](int64_t row, int64_t distance, auto count) CANN_INLINE_LAMBDA {
    Pattern patterns[decltype(count)::value];
    for (int i = 0; i < count; ++i) {
      patterns[i] =
          splat<Pattern>(load<Unsigned<kUnit>>(from + (row + i * distance) * rows.stride));
    }
    write_rows<decltype(count)::value, kUnit>(to + row * rows.weight, distance * rows.weight, bytes,
                                              [&](int i, int64_t) { return patterns[i]; });
  });
}

// The same for at least a vector of the full width, in order.
template <int kUnit>
CANN_HOT_LOOP void splat_in_order(char* to, const char* from, Axis rows, int64_t bytes) {
  const int64_t last = bytes - kVectorBytes;
  for (int64_t row = 0; row < rows.size; ++row, to += rows.weight, from += rows.stride) {
    const auto pattern = splat<Vec<Unsigned<kUnit>>>(load<Unsigned<kUnit>>(from));
    store(to, pattern);
    for (int64_t at = -uintptr_t(to) % kVectorBytes & -kUnit; at < last; at += kVectorBytes)
      store(to + at, pattern);
    store(to + last, pattern);
  }
}

inline void splat_rows(char* to, const char* from, Axis rows, int64_t unit, int64_t bytes) {
  with_move_size<8>(unit, [&](auto lane) {
    if (kPrefersOneStream && bytes >= kLongRun)
      return splat_in_order<decltype(lane)::value>(to, from, rows, bytes);
    if (bytes >= kShortVectorBytes)
      return splat_wide_rows<decltype(lane)::value>(to, from, rows, bytes);
    with_move_size<kShortVectorBytes / 2>(bytes, [&](auto size) {
      splat_narrow_rows<decltype(lane)::value, decltype(size)::value>(to, from, rows, bytes);
    });
  });
}

}  // namespace cann_cpu
