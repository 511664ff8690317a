#include "blocks.h"
#include "float8.h"
#include "groups.h"
#include "huge_pages.h"
#include "kernels.h"

namespace cann_cpu {
namespace {

// Quantises contiguous elements, and returns the bits of their largest magnitude.
template <class T, class Format>
Bits<T> quantize(const char* x, int64_t count, float scale, char* y) {
  Vec<Bits<T>> largest{};
  const auto step = [&](char* to, const char* from) CANN_INLINE_LAMBDA {
    const char* const next = from + kLanes<int16_t> * sizeof(T);
    keep_largest<T>(from, largest);
    const Values a = load_values<T>(from);
    keep_largest<T>(next, largest);
    const Values b = load_values<T>(next);
    store(to, Format::encode({a.even * scale, a.odd * scale}, {b.even * scale, b.odd * scale}));
  };
  for_each_block<kVectorBytes, 1, sizeof(T)>(count, step, y, x);
  return -min_of_lanes(-largest)[0];
}

template <class Integer>
void atomic_max(Integer* shared, Integer value) {
  Integer seen = __atomic_load_n(shared, __ATOMIC_RELAXED);
  while (seen < value && !__atomic_compare_exchange_n(shared, &seen, value, true, __ATOMIC_RELAXED,
                                                      __ATOMIC_RELAXED)) {
  }
}

}  // namespace

void grouped_quant_max(const Input& x, const Input& scale, const std::vector<int64_t>& ends,
                       bool hybrid, char* y, DType y_dtype, char* amax, int threads) {
  std::memset(amax, 0, ends.size() * x.item);
  if (x.numel() == 0) return;
  advise_huge_pages(y, x.numel());
  with_float_type(x.dtype, [&](auto element) {
    using T = decltype(element);
    if constexpr (!std::is_same_v<T, double>) {
      Bits<T> (*kernel)(const char*, int64_t, float, char*) = nullptr;
      with_float8_type(y_dtype, hybrid,
                       [&](auto format) { kernel = quantize<T, decltype(format)>; });
      const auto span = [&](size_t group, float factor, int64_t position, int64_t count,
                            const char* data) {
        const Bits<T> largest = kernel(data, count, factor, y + position);
        if (group < ends.size()) atomic_max(reinterpret_cast<Bits<T>*>(amax) + group, largest);
      };
      for_each_group_span(x, scale, ends, x.item + 1, threads, span);
    }
  });
}

}  // namespace cann_cpu
