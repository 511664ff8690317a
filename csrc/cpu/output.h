// Writing a large result, which is bound by page faults if it is fresh and by the bus if it is not.
#pragma once

#include <cstdint>
#include <functional>

#include "simd.h"

namespace cann_cpu {

// A call that reads and writes more than this has pushed its result out of a typical last-level
// cache by the time it ends. It is unlimited on CPUs where streaming does not pay. Tests lower it.
extern int64_t cache_bytes;

// Readies a result's pages, and tells what share of it to stream. `traffic` is all that the call
// moves. If that only just outgrows the cache, streaming some makes room for the rest.
double prepare_output(char* data, int64_t bytes, int64_t traffic, int threads);

// Like parallel_for, but calls `body(begin, end, streamed)`, and cuts each part in two if only a
// share of it is streamed.
void parallel_write(int64_t count, double streamed_share, int parts, int threads,
                    const std::function<void(int64_t, int64_t, bool)>& body);

// Stretches shorter than this do not pay for the partial lines at their ends.
constexpr int64_t kShortestStream = 1024;
// How far ahead a stream reads. More would fetch too much of what lies between sliced rows.
constexpr int64_t kStreamLookahead = 1024;

// Makes this thread's streamed lines visible to the others.
CANN_INLINE void finish_streams() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

CANN_INLINE int64_t bytes_to_next_line(const char* data) { return -uintptr_t(data) % kCacheLine; }

// A load waits for an earlier store whose address ends in the same bits, as is common just behind
// it: the allocator puts a result next to its input. So loops load this much before they store.
constexpr int kBatchBytes = 4 * kCacheLine;

// What one store of a stream writes: a whole line if it can. Halves gain nothing over quarters,
// whose loads straddle lines less often.
using StreamUnit = Vec<long long, kVectorBytes == kCacheLine ? kCacheLine : 16>;

#if defined(__AVX512VBMI__)
CANN_INLINE void stream_store(char* to, StreamUnit data) {
  _mm512_stream_si512(reinterpret_cast<__m512i*>(to), data);
}
#elif defined(__x86_64__)
CANN_INLINE void stream_store(char* to, StreamUnit data) {
  _mm_stream_si128(reinterpret_cast<__m128i*>(to), data);
}
#endif

// Writes `bytes` at `to`. Whole lines are made kStep bytes at a time by `fill(lines, offset)`, and
// go past the cache, so that their old contents are not fetched first. The rest is left to
// `plainly(begin, end)`.
template <int kStep = kCacheLine, class Fill, class Plainly>
CANN_INLINE void stream_lines([[maybe_unused]] char* to, int64_t bytes, [[maybe_unused]] Fill fill,
                              Plainly plainly) {
  static_assert(kStep % kCacheLine == 0 && kBatchBytes % kStep == 0);
  int64_t done = 0;
#if defined(__x86_64__)
  if (bytes >= kShortestStream) {
    // A store that had to wait for the last line would hold up the streamed ones behind it.
    if (bytes_to_next_line(to + bytes) != 0) __builtin_prefetch(to + bytes);
    done = bytes_to_next_line(to);
    if (done > 0) plainly(0, done);
    const auto write = [&](auto batch) CANN_INLINE_LAMBDA {
      constexpr int kBytes = decltype(batch)::value;
      for (; done + kBytes <= bytes; done += kBytes) {
        char lines[kBytes];
#pragma GCC unroll 4
        for (int i = 0; i < kBytes; i += kStep) fill(lines + i, done + i);
#pragma GCC unroll 16
        for (int i = 0; i < kBytes; i += sizeof(StreamUnit))
          stream_store(to + done + i, load<StreamUnit>(lines + i));
      }
    };
    write(Constant<kBatchBytes>{});
    write(Constant<kStep>{});
  }
#endif
  if (done < bytes) plainly(done, bytes);
}

// A copy that streams all the lines that it covers. Meanwhile it prefetches as many from
// `upcoming`.
void stream(char* to, const char* from, int64_t bytes, uintptr_t upcoming);

}  // namespace cann_cpu
