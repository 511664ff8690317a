#include <algorithm>

#include "copy_loops.h"
#include "gather.h"
#include "huge_pages.h"
#include "kernels.h"
#include "parallel.h"

namespace cann_cpu {
namespace {

// The input is seen as rows, made of the dim that is split and those inside it. A piece takes the
// same range of every row.
struct Piece {
  char* out;
  int64_t offset, bytes;  // of that range
};

// Copies rows [first, last) of a contiguous input, in blocks that stay in the cache until every
// piece has read them.
void split_rows(const char* x, int64_t row_bytes, const std::vector<Piece>& pieces, int64_t first,
                int64_t last) {
  // Each piece gets enough of a block to amortise its call.
  const int64_t block_bytes = std::min<int64_t>(pieces.size() * kPage, 64 << 10);
  const int64_t block = std::max<int64_t>(block_bytes / row_bytes, 16);
  for (int64_t row = first; row < last; row += block) {
    for (const Piece& piece : pieces) {
      copy_rows(piece.out + row * piece.bytes, x + row * row_bytes + piece.offset,
                {std::min(block, last - row), row_bytes, piece.bytes}, piece.bytes);
    }
  }
}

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
                   int64_t begin, int64_t end) {
  const int64_t row = x.shape[dim] * inner;
  for (const Piece& piece : pieces) {
    const int64_t start = piece.offset / x.item, width = piece.bytes / x.item;
    const auto taken_before = [&](int64_t position) {
      return position / row * width + std::clamp<int64_t>(position % row - start, 0, width);
    };
    const int64_t first = taken_before(begin), last = taken_before(end);
    if (first == last) continue;
    gather(x.data + start / inner * x.strides[dim] * x.item, piece_layout(x, dim, width / inner),
           x.item, first, last, piece.out + first * x.item);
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
  for (int64_t i = 0, offset = 0; offset < row_bytes; ++i) {
    const int64_t bytes = sizes[i] * inner * x.item;
    if (bytes == 0) continue;
    advise_huge_pages(outs[i], rows * bytes);
    pieces.push_back({outs[i], offset, bytes});
    offset += bytes;
  }

  const Layout layout(x);
  const int parts = part_count(rows * row_bytes, threads);
  if (layout.rank() == 1 && layout[0].stride == x.item && rows >= 16 * parts) {
    return parallel_for(rows, parts, threads, [&](int, int64_t first, int64_t last) {
      split_rows(x.data, row_bytes, pieces, first, last);
    });
  }

  // Where pieces share pages, go a block at a time so that each page is read once.
  const bool in_blocks = densest(layout.begin(), layout.rank()) == 0 && pieces.size() > 1 &&
                         row_bytes / pieces.size() < kPage;
  // Multiples of 64 rows amortise the call for each piece, and end on a cache line.
  const int64_t block_bytes = std::min<int64_t>(pieces.size(), 8) * (32 << 10);
  const int64_t block_rows = (block_bytes / row_bytes / 64 + 1) * 64;
  const int64_t block = in_blocks && block_rows < rows ? block_rows * row : total;
  parallel_for(total, parts, threads, [&](int, int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t count = std::min(block - begin % block, end - begin);
      gather_pieces(x, dim, inner, pieces, begin, begin + count);
      begin += count;
    }
  });
}

}  // namespace cann_cpu
