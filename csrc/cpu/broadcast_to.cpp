#include <algorithm>

#include "gather.h"
#include "huge_pages.h"
#include "kernels.h"
#include "parallel.h"

namespace cann_cpu {

void broadcast_to(const Input& x, const std::vector<int64_t>& shape, char* out, int threads) {
  if (std::count(shape.begin(), shape.end(), 0) > 0) return;
  Layout layout;
  size_t own = x.shape.size();
  for (size_t dim = shape.size(); dim-- > 0;) {
    const bool kept = own > 0 && x.shape[--own] != 1;
    layout.wrap(shape[dim], kept ? x.strides[own] * x.item : 0);
  }
  const int64_t bytes = layout.count() * x.item;
  advise_huge_pages(out, bytes);
  const int parts = part_count(bytes, threads);
  parallel_for(layout.count(), parts, threads, [&](int, int64_t begin, int64_t end) {
    gather(x.data, layout, x.item, begin, end, out + begin * x.item);
  });
}

}  // namespace cann_cpu
