#include <algorithm>

#include "kernels.h"
#include "parallel.h"
#include "spans.h"

namespace cann_cpu {

constexpr int64_t kStretchBytes = 256 << 10;

void broadcast_to(const Input& x, const std::vector<int64_t>& shape, char* out, int threads) {
  if (std::count(shape.begin(), shape.end(), 0) > 0) return;
  Layout layout;
  size_t own = x.shape.size();
  for (size_t dim = shape.size(); dim-- > 0;) {
    const bool kept = own > 0 && x.shape[--own] != 1;
    layout.wrap(shape[dim], kept ? x.strides[own] * x.item : 0);
  }
  const int64_t bytes = layout.count() * x.item;
  const double share = prepare_output(out, bytes, bytes + x.numel() * x.item, threads);

  // Copies of a large whole are made together, and a stretch at a time, so that it is fetched only
  // once. A transposed one has its tiles for that.
  const Axis outermost = layout[layout.rank() - 1];
  const bool together = outermost.stride == 0 && outermost.weight * x.item > 2 * kStretchBytes;
  const Axis copies = together ? outermost : kOnce;
  const int64_t count = layout.count() / copies.size;
  const int parts = part_count(bytes, threads);
  parallel_write(count, share, parts, threads, [&](int64_t begin, int64_t end, bool streamed) {
    const bool in_stretches = together && !find_tiling(layout, x.item, streamed).is_needed();
    const int64_t stretch = in_stretches ? kStretchBytes / x.item : count;
    for (; begin < end; begin += stretch) {
      gather_result(x.data, layout, x.item, begin, std::min(begin + stretch, end),
                    out + begin * x.item, streamed, copies);
    }
  });
}

}  // namespace cann_cpu
