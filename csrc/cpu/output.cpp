#include "output.h"

#include <sys/mman.h>

#include <algorithm>

#include "cores.h"
#include "parallel.h"
#include "scratch.h"

namespace cann_cpu {

constexpr int64_t kTypicalCacheBytes = 24 << 20;
int64_t cache_bytes = streaming_pays() ? kTypicalCacheBytes : INT64_MAX;

#if defined(__linux__)
namespace {

constexpr uintptr_t kHugePage = 2 << 20;

// These are hints, which a kernel that lacks them turns down.
void advise(uintptr_t begin, uintptr_t end, int advice) {
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, advice);
}

// Whether the allocator has handed out memory that was never touched. One page stands for all.
bool is_fresh(uintptr_t address) {
  unsigned char resident = 0;
  return mincore(reinterpret_cast<void*>(address & -kPage), 1, &resident) == 0 && !(resident & 1);
}

}  // namespace

double prepare_output(char* data, int64_t bytes, int64_t traffic, int threads) {
  const uintptr_t begin = uintptr_t(data), end = begin + bytes;
  const uintptr_t huge_begin = (begin + kHugePage - 1) & -kHugePage, huge_end = end & -kHugePage;
  advise(huge_begin, huge_end, MADV_HUGEPAGE);  // 512 times fewer faults
  // A small call, or one of very many results, is not worth another system call.
  const int64_t large = std::min(cache_bytes, kTypicalCacheBytes);
  if (traffic <= large || bytes <= large / 256) return 0;
  if (!is_fresh(begin + bytes / 2)) {
    // What a call writes counts as at least half of its traffic, so that all the pieces of a split
    // get one share. The factor is from trials.
    const double excess = traffic - cache_bytes, written = std::max(bytes, traffic / 2);
    return std::clamp(1.5 * excess / written, 0.0, 1.0);
  }

  // The ragged ends keep small pages, which are cheaper to fault in all at once.
  if (huge_begin < huge_end) {
    constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack
    const uintptr_t head = (huge_begin - begin) / kPage, tail = (end - huge_end) / kPage;
    const int parts = part_count((head + tail) * kPage, threads);
    parallel_for(head + tail, parts, threads, [&](int, uintptr_t first, uintptr_t last) {
      advise(huge_begin - std::min(last, head) * kPage, huge_begin - first * kPage, kPopulateWrite);
      advise(huge_end + (std::max(first, head) - head) * kPage,
             huge_end + (std::max(last, head) - head) * kPage, kPopulateWrite);
    });
  }
  // Each page is in the cache when its fault returns, since Linux has just zeroed it.
  return 0;
}
#else
double prepare_output(char*, int64_t, int64_t, int) { return 0; }
#endif

void parallel_write(int64_t count, double streamed_share, int parts, int threads,
                    const std::function<void(int64_t, int64_t, bool)>& body) {
  parallel_for(count, parts, threads, [&](int part, int64_t begin, int64_t end) {
    // Neighbours stream at different times, so that the bus is in use throughout.
    const bool streams_first = part % 2 == 0;
    const double first_share = streams_first ? streamed_share : 1 - streamed_share;
    int64_t cut = begin + int64_t(first_share * (end - begin));
    if (cut < end) cut -= (cut - begin) % grain_for(end - begin);
    if (begin < cut) body(begin, cut, streams_first);
    if (cut < end) body(cut, end, !streams_first);
  });
}

void stream(char* to, const char* from, int64_t bytes, uintptr_t upcoming) {
  const auto fill = [&](char* line, int64_t at) CANN_INLINE_LAMBDA {
    __builtin_prefetch(reinterpret_cast<const void*>(upcoming + at));
    for (int i = 0; i < kCacheLine; i += sizeof(StreamUnit)) {
      store(line + i, load<StreamUnit>(from + at + i));
    }
  };
  stream_lines(to, bytes, fill, [&](int64_t begin, int64_t end) {
    std::memcpy(to + begin, from + begin, end - begin);
  });
}

}  // namespace cann_cpu
