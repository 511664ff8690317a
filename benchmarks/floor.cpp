// Moves bytes and does nothing else: the time that no kernel with this traffic can beat by much.
#include <algorithm>
#include <cstdint>
#include <cstring>

#include "huge_pages.h"
#include "parallel.h"
#include "prefetch.h"
#include "streams.h"

namespace {

using namespace cann_cpu;

typedef uint64_t Words __attribute__((vector_size(32)));
constexpr int64_t kLine = 2 * sizeof(Words);
volatile uint64_t sink;

// Reads and writes in turn, a few cache lines at a time.
#if defined(__x86_64__) && defined(__linux__)
__attribute__((target_clones("avx2", "default")))
#endif
void move_lines(const char* in, int64_t in_lines, char* out, int64_t out_lines,
                [[maybe_unused]] bool non_temporal, bool sequential) {
  Words even = {}, odd = {};
  // Not zeros, which some CPUs send to memory twice as fast as data.
  const Words data = {1, 2, 3, 4};
  const int64_t turns = std::max(in_lines, out_lines) / 4 + 1;
  const int64_t reads = (in_lines + turns - 1) / turns, writes = (out_lines + turns - 1) / turns;
  const auto take = [&](int64_t turn) CANN_INLINE_LAMBDA {
    for (int64_t i = turn * reads; i < std::min((turn + 1) * reads, in_lines); ++i) {
      Words a, b;
      prefetch(in + i * kLine, sequential ? kPrefetchDistance : kPrefetchDistance / kStreams);
      std::memcpy(&a, in + i * kLine, sizeof a);
      std::memcpy(&b, in + i * kLine + sizeof a, sizeof b);
      even ^= a;
      odd ^= b;
    }
    for (int64_t i = turn * writes; i < std::min((turn + 1) * writes, out_lines); ++i) {
#if defined(__x86_64__)
      if (non_temporal) {
        const auto line = reinterpret_cast<__m128i*>(out + i * kLine);
        for (int j = 0; j < 4; ++j) _mm_stream_si128(line + j, _mm_set_epi64x(j, i));
        continue;
      }
#endif
      std::memcpy(out + i * kLine, &data, sizeof data);
      std::memcpy(out + i * kLine + sizeof data, &data, sizeof data);
    }
  };
  const auto take_each = [&](int64_t turn, int64_t distance, int count) CANN_INLINE_LAMBDA {
    for (int i = 0; i < count; ++i) take(turn + i * distance);
  };
  if (sequential) {
    for (int64_t turn = 0; turn < turns; ++turn) take(turn);
  } else {
    in_streams(turns, 4 * kLine, take_each);
  }
#if defined(__x86_64__)
  _mm_sfence();
#endif
  even ^= odd;
  sink = even[0] ^ even[1] ^ even[2] ^ even[3];
}

}  // namespace

extern "C" void move_bytes(const char* in, int64_t in_bytes, char* out, int64_t out_bytes,
                           int threads, bool sequential, bool non_temporal) {
  advise_huge_pages(out, out_bytes);
  const int64_t in_lines = in_bytes / kLine, out_lines = out_bytes / kLine;
  const int64_t count = std::max<int64_t>({in_lines, out_lines, 1});
  parallel_for(count, threads, threads, [&](int, int64_t begin, int64_t end) {
    const int64_t in_first = in_lines * begin / count, out_first = out_lines * begin / count;
    move_lines(in + in_first * kLine, in_lines * end / count - in_first, out + out_first * kLine,
               out_lines * end / count - out_first, non_temporal, sequential);
  });
}
