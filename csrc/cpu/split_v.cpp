#include <algorithm>

#include "kernels.h"
#include "parallel.h"
#include "spans.h"

namespace cann_cpu {
namespace {

Layout piece_layout(const Input& x, int64_t dim, int64_t size) {
  Layout layout;
  for (int64_t d = x.shape.size(); d-- > 0;) {
    layout.wrap(d == dim ? size : x.shape[d], x.strides[d] * x.item);
  }
  return layout;
}

}  // namespace

void split_v(const Input& x, const std::vector<int64_t>& sizes, int64_t dim,
             const std::vector<char*>& outs, int threads) {
  const int64_t total = x.numel();
  if (total == 0) return;
  // x is rows of `row` elements, and each piece takes a stretch of every row.
  int64_t inner = 1;
  for (size_t d = dim + 1; d < x.shape.size(); ++d) inner *= x.shape[d];
  const int64_t row = x.shape[dim] * inner;
  std::vector<bool> streamed(sizes.size());
  for (size_t piece = 0; piece < sizes.size(); ++piece) {
    const int64_t bytes = total / x.shape[dim] * sizes[piece] * x.item;
    streamed[piece] = prepare_output(outs[piece], bytes, 2 * total * x.item, threads);
  }

  const Layout layout(x);
  const bool contiguous = layout.rank() == 1 && layout[0].stride == x.item;
  const bool narrow = row * x.item / int64_t(sizes.size()) < kShortestStream;

  // Copies the elements of x in [begin, end) to the pieces that they belong to.
  const auto deal = [&](int64_t begin, int64_t end) {
    int64_t start = 0, dealt = 0;
    for (size_t piece = 0; piece < sizes.size(); start += sizes[piece++]) {
      const int64_t width = sizes[piece] * inner;
      const auto taken_before = [&](int64_t position) {
        return position / row * width +
               std::clamp<int64_t>(position % row - start * inner, 0, width);
      };
      const int64_t first = taken_before(begin), last = taken_before(end);
      if (first == last) continue;
      // Narrow pieces are gathered before they are written, so the next block has to be asked for.
      const uintptr_t upcoming =
          contiguous && narrow ? uintptr_t(x.data) + (end + dealt) * x.item : 0;
      dealt += last - first;
      gather_result(x.data + start * x.strides[dim] * x.item, piece_layout(x, dim, sizes[piece]),
                    x.item, first, last, outs[piece] + first * x.item, streamed[piece], upcoming);
    }
  };

  // Where pieces share cache lines, deal a block at a time so that each line is fetched once.
  const bool row_major = densest(layout.begin(), layout.rank()) == 0;
  // Narrow pieces take 64 rows at a time, to pay for starting on each and to end on a whole line.
  const int64_t grain = narrow ? 64 : 1;
  const int64_t block_bytes = std::min<int64_t>(sizes.size(), 8) * (32 << 10);
  const int64_t block_rows = (block_bytes / x.item / row / grain + 1) * grain;
  const int64_t block = row_major && block_rows < total / row ? block_rows * row : total;
  const int parts = part_count(total * x.item, threads);
  parallel_for(total, parts, threads, [&](int, int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t count = std::min(block - begin % block, end - begin);
      deal(begin, begin + count);
      begin += count;
    }
  });
}

}  // namespace cann_cpu
