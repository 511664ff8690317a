// Running an elementwise loop over groups of rows, each with its scale.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels.h"
#include "parallel.h"
#include "spans.h"

namespace cann_cpu {

// Calls `body(group, scale, position, count, data)` on contiguous spans that together
// cover `x`. Padding is the group after the last, with scale 0. Threads divide elements rather than
// groups, so that uneven groups cost nothing. Each has its own copy of `body`.
template <class Body>
void for_each_group_span(const Input& x, const Input& scale, const std::vector<int64_t>& ends,
                         int64_t bytes_per_element, int threads, const Body& shared_body) {
  const Layout layout(x);
  const int64_t total = layout.count(), columns = total / x.shape[0];
  const int parts = part_count(total * bytes_per_element, threads);
  const auto visit = [&](int, int64_t begin, int64_t end) {
    Reader reader(x.data, layout, x.item);
    Body body = shared_body;
    size_t group = 0;
    const auto end_of = [&](size_t g) { return g < ends.size() ? ends[g] * columns : total; };
    for_each_span<1>({&reader}, begin, end, [&](int64_t first, int64_t count, auto data) {
      if (first >= end_of(group) || (group > 0 && first < end_of(group - 1))) {
        group = std::upper_bound(ends.begin(), ends.end(), first / columns) - ends.begin();
      }
      for (int64_t position = first; position < first + count;) {
        while (position >= end_of(group)) ++group;
        const int64_t stop = std::min(first + count, end_of(group));
        const float factor =
            group < ends.size() ? load<float>(scale.data + group * scale.strides[0] * 4) : 0.0f;
        body(group, factor, position, stop - position, data[0] + (position - first) * x.item);
        position = stop;
      }
    });
  };
  parallel_for(total, parts, threads, visit);
}

}  // namespace cann_cpu
