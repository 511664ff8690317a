#include "parallel.h"

#include <algorithm>
#include <exception>
#include <mutex>

#include "simd.h"

namespace cann_cpu {
namespace {

// Less than this takes about as long as waking a thread.
constexpr int64_t kBytesPerPart = 128 << 10;

// torch.set_flush_denormal changes the calling thread only, which would make results depend on
// which thread computes them.
class IeeeMode {
 public:
  IeeeMode() : saved_(read()) {
    if (saved_ & kUnusual) write(saved_ & ~kUnusual);
  }
  ~IeeeMode() {
    if (saved_ & kUnusual) write(saved_);
  }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kUnusual = 0xE040;  // MXCSR: flush, rounding, denormals are zero
  static uint64_t read() { return _mm_getcsr(); }
  static void write(uint64_t mode) { _mm_setcsr(mode); }
#else
  static constexpr uint64_t kUnusual = 0x05C80000;  // FPCR: AHP, FZ, rounding, FZ16
  static uint64_t read() {
    uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#endif

  const uint64_t saved_;
};

}  // namespace

int part_count(int64_t bytes, int threads) {
  return int(std::clamp<int64_t>(bytes / kBytesPerPart, 1, threads));
}

void parallel_for(int64_t count, int parts, [[maybe_unused]] int threads,
                  const std::function<void(int, int64_t, int64_t)>& body) {
  // Contiguous parts keep threads off each other's pages. Long ones start at multiples of a cache
  // line, whatever an element's size.
  const int64_t grain = count / parts >= 64 * kCacheLine ? kCacheLine : 1, grains = count / grain;
  const auto start = [&](int part) {
    if (part == parts) return count;
    return (part * (grains / parts) + std::min<int64_t>(part, grains % parts)) * grain;
  };
  const auto run = [&](int part) {
    const int64_t begin = start(part), end = start(part + 1);
    const IeeeMode mode;
    if (begin < end) body(part, begin, end);
  };
  if (parts == 1) return run(0);

  std::exception_ptr failure;
  std::mutex failure_lock;
  // The team is always PyTorch's size: libgomp ends and restarts threads when that changes.
#if defined(_OPENMP)
#pragma omp parallel for num_threads(threads) schedule(static, 1)
#endif
  for (int part = 0; part < parts; ++part) {
    try {
      run(part);
    } catch (...) {
      const std::lock_guard<std::mutex> guard(failure_lock);
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace cann_cpu
