// Moves bytes and does nothing else: the time that no kernel with this traffic can beat by much.
#include <cstdint>
#include <cstring>

#include "output.h"

namespace {

typedef uint64_t Words __attribute__((vector_size(32)));
constexpr int64_t kLine = 2 * sizeof(Words);
volatile uint64_t sink;

// Reads and writes in turn, a few lines at a time, as a streaming kernel does.
#if defined(__x86_64__) && defined(__linux__)
__attribute__((target_clones("avx2", "default")))
#endif
void stream(const char* in, int64_t in_lines, char* out, int64_t out_lines,
            [[maybe_unused]] bool past_cache) {
  Words even = {}, odd = {};
  const int64_t turns = (in_lines > out_lines ? in_lines : out_lines) / 16 + 1;
  const int64_t reads = (in_lines + turns - 1) / turns, writes = (out_lines + turns - 1) / turns;
  for (int64_t read = 0, written = 0; read < in_lines || written < out_lines;) {
    for (int64_t i = 0; i < reads && read < in_lines; ++i, ++read) {
      Words a, b;
      __builtin_prefetch(in + read * kLine + 2048);
      std::memcpy(&a, in + read * kLine, sizeof a);
      std::memcpy(&b, in + read * kLine + sizeof a, sizeof b);
      even ^= a;
      odd ^= b;
    }
    for (int64_t i = 0; i < writes && written < out_lines; ++i, ++written) {
#if defined(__x86_64__)
      if (past_cache) {
        const auto line = reinterpret_cast<__m128i*>(out + written * kLine);
        for (int j = 0; j < 4; ++j) _mm_stream_si128(line + j, _mm_setzero_si128());
        continue;
      }
#endif
      std::memcpy(out + written * kLine, &even, sizeof even);
      std::memcpy(out + written * kLine + sizeof even, &odd, sizeof odd);
    }
  }
  even ^= odd;
  sink = even[0] ^ even[1] ^ even[2] ^ even[3];
}

}  // namespace

extern "C" void move_bytes(const char* in, int64_t in_bytes, char* out, int64_t out_bytes,
                           int threads) {
  const bool past_cache = cann_cpu::prepare_output(out, out_bytes, in_bytes + out_bytes, threads);
  const int64_t in_lines = in_bytes / kLine / threads, out_lines = out_bytes / kLine / threads;
#pragma omp parallel for num_threads(threads)
  for (int part = 0; part < threads; ++part) {
    stream(in + part * in_lines * kLine, in_lines, out + part * out_lines * kLine, out_lines,
           past_cache);
  }
}
