// Passing over more memory than a core's own cache holds. The CPU keeps only a few lines on their
// way for each stream of addresses, so several strands that advance together go faster than one.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cores.h"
#include "scratch.h"
#include "simd.h"

namespace cann_cpu {

constexpr int kStrands = 4;
// Keeps a round of strands within about one huge page, which is in the cache if Linux has just
// zeroed it.
constexpr int64_t kLongestStrand = 512 << 10;
// Less than this is not worth cutting out: it ends before it is recognised as a stream.
constexpr int64_t kShortestStrand = 4 << 10;
// A run that is shorter than this ends before the CPU has begun to fetch ahead in it.
constexpr int64_t kLongRun = 1024;
// Strands at the same place in their pages would compete for one set of the cache.
constexpr int64_t kStagger = kPage / kStrands + kCacheLine;
// How far ahead each of several strands prefetches.
constexpr int64_t kStrandLookahead = 512;

// Calls `body(first, distance, count)` until it has seen each of `total` rows, of `bytes` each,
// once. A call stands for `count` rows that are `distance` apart: kCount, or for leftovers 1.
// An odd distance keeps strands from evicting each other where there are too many for a cache set,
// though it may leave them aligned differently.
template <int kCount = kStrands, bool kOddDistance = false, class Body>
CANN_INLINE void in_strands(int64_t total, int64_t bytes, Body body) {
  int64_t done = 0;
  while (int64_t length = std::min((total - done) / kCount, kLongestStrand / bytes)) {
    // That many rows, of any width, make whole vectors, so all strands are aligned alike.
    if (length > kShortVectorBytes) length &= -kShortVectorBytes;
    if (kOddDistance && bytes % kShortVectorBytes == 0 && length > 8) length -= 1 - length % 2;
    for (int64_t row = done; row < done + length; ++row) body(row, length, Constant<kCount>{});
    done += kCount * length;
  }
  for (; done < total; ++done) body(done, 0, Constant<1>{});
}

// Everything goes to kCount places, which are `spacing` apart.
template <int kCount>
struct Copies {
  int64_t spacing;
};

// Writes kRows rows, `pitch` apart and of at least a ShortVec each, in step. `read(row, at)` gives
// the vector that belongs `at` bytes into a row, which is a multiple of kUnit.
template <int kRows, int kUnit, int kCopies, class Read>
CANN_INLINE void write_together(char* to, int64_t pitch, int64_t bytes, Copies<kCopies> copies,
                                Read read) {
  const auto write = [&](int64_t at, int count) CANN_INLINE_LAMBDA {
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
      decltype(read(row, at)) held[kCacheLine / kShortVectorBytes];
      for (int i = 0; i < count; i += kShortVectorBytes)
        held[i / kShortVectorBytes] = read(row, at + i);
      for (int copy = 0; copy < kCopies; ++copy) {
        char* const target = to + row * pitch + copy * copies.spacing + at;
        if (count == kCacheLine && is_skylake_xeon) prefetch(target, kStrandLookahead);
        for (int i = 0; i < count; i += kShortVectorBytes)
          store(target + i, held[i / kShortVectorBytes]);
      }
    }
  };
  // The two ends overlap the rest, which can then be aligned.
  write(0, kShortVectorBytes);
  int64_t at = kShortVectorBytes;
  if (bytes > 2 * kCacheLine) {
    at -= uintptr_t(to) % kShortVectorBytes & -kUnit;
    for (; at + kCacheLine < bytes; at += kCacheLine) write(at, kCacheLine);
  }
  for (; at + kShortVectorBytes < bytes; at += kShortVectorBytes) write(at, kShortVectorBytes);
  write(bytes - kShortVectorBytes, kShortVectorBytes);
}

// The same, except that a row by itself may be cut into strands.
template <int kRows, int kUnit, int kCopies = 1, class Read>
CANN_INLINE void write_rows(char* to, int64_t pitch, int64_t bytes, Read read,
                            Copies<kCopies> copies = {}) {
  constexpr int kCuts = kCopies == 1 ? kStrands : 2;  // Each copy is a stream too.
  constexpr bool kIsCut = kRows == 1 && (kCopies > 1 || !kPrefersOneStream);
  int64_t done = 0;
  while (kIsCut && bytes - done >= kCuts * kShortestStrand) {
    const int64_t share = (bytes - done - kShortVectorBytes) / kCuts & -kCacheLine;
    int64_t length = std::min(share, kLongestStrand);
    if (length > 4 * kShortestStrand) length -= (length - kStagger) % kPage;
    write_together<kCuts, kUnit>(to + done, length, length, copies, [&](int strand, int64_t at) {
      return read(0, done + strand * length + at);
    });
    done += kCuts * length;
  }
  write_together<kRows, kUnit>(to + done, pitch, bytes - done, copies,
                               [&](int row, int64_t at) { return read(row, done + at); });
}

}  // namespace cann_cpu
