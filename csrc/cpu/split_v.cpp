#include <algorithm>

#include "kernels.h"
#include "parallel.h"
#include "spans.h"
#include "split_loops.h"

namespace cann_cpu {
namespace {

Layout piece_layout(const Input& x, int64_t dim, int64_t size) {
  Layout layout;
  for (int64_t d = x.shape.size(); d-- > 0;) {
    layout.wrap(d == dim ? size : x.shape[d], x.strides[d] * x.item);
  }
  return layout;
}

// Copies the elements of x in [begin, end), whatever its layout, to the pieces that they belong to.
// There are `inner` in each index of the dim.
void gather_pieces(const Input& x, int64_t dim, int64_t inner, const std::vector<Piece>& pieces,
                   int64_t begin, int64_t end, bool streamed) {
  const int64_t row = x.shape[dim] * inner;
  for (const Piece& piece : pieces) {
    const int64_t start = piece.offset / x.item, width = piece.bytes / x.item;
    const auto taken_before = [&](int64_t position) {
      return position / row * width + std::clamp<int64_t>(position % row - start, 0, width);
    };
    const int64_t first = taken_before(begin), last = taken_before(end);
    if (first == last) continue;
    gather_result(x.data + start / inner * x.strides[dim] * x.item,
                  piece_layout(x, dim, width / inner), x.item, first, last,
                  piece.out + first * x.item, streamed && piece.streamed);
  }
}

}  // namespace

void split_v(const Input& x, const std::vector<int64_t>& sizes, int64_t dim,
             const std::vector<char*>& outs, int threads) {
  const int64_t total = x.numel();
  if (total == 0) return;
  int64_t inner = 1;
  for (size_t d = dim + 1; d < x.shape.size(); ++d) inner *= x.shape[d];
  const int64_t row = x.shape[dim] * inner, rows = total / row, row_bytes = row * x.item;
  std::vector<Piece> pieces;
  double share = 0;  // the same for all the pieces that are streamed
  for (int64_t i = 0, offset = 0; offset < row_bytes; ++i) {
    const int64_t bytes = sizes[i] * inner * x.item;
    if (bytes == 0) continue;
    const double own_share = prepare_output(outs[i], rows * bytes, 2 * rows * row_bytes, threads);
    pieces.push_back({outs[i], offset, bytes, own_share > 0});
    share = std::max(share, own_share);
    offset += bytes;
  }

  const Layout layout(x);
  const int parts = part_count(rows * row_bytes, threads);
  if (layout.rank() == 1 && layout[0].stride == x.item && pieces.size() > 1) {
    const Dealer dealer(x.data, rows, row_bytes, pieces);
    if (dealer.bands() >= 16 * parts) {  // or they would not share out evenly
      // Dealing gains nothing from leaving a share in the cache.
      return parallel_for(dealer.bands(), parts, threads,
                          [&](int, int64_t first, int64_t last) { dealer.deal(first, last); });
    }
  }

  // Where pieces share pages, go a block at a time so that each is fetched once.
  const bool in_blocks = densest(layout.begin(), layout.rank()) == 0 && pieces.size() > 1 &&
                         row_bytes / pieces.size() < kPage;
  // 64 rows at a time pay for starting on each piece, and end on a whole line.
  const int64_t block_bytes = std::min<int64_t>(pieces.size(), 8) * (32 << 10);
  const int64_t block_rows = (block_bytes / row_bytes / 64 + 1) * 64;
  const int64_t block = in_blocks && block_rows < rows ? block_rows * row : total;
  parallel_write(total, share, parts, threads, [&](int64_t begin, int64_t end, bool streamed) {
    while (begin < end) {
      const int64_t count = std::min(block - begin % block, end - begin);
      gather_pieces(x, dim, inner, pieces, begin, begin + count, streamed);
      begin += count;
    }
  });
}

}  // namespace cann_cpu
