// The inner loops of split_v for a contiguous input, each line of which they fetch once.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "copy_loops.h"
#include "output.h"
#include "scratch.h"

namespace cann_cpu {

// The input is rows, made of the dim that is split and those inside it. A piece takes the same
// stretch of every row.
struct Piece {
  char* out;
  int64_t offset, bytes;  // of the stretch
  bool streamed;

  // Stretches that are too short to stream are first put together in the cache.
  bool is_staged() const { return streamed && bytes < kShortestStream; }
  bool takes_strands() const { return !streamed && bytes >= kShortVectorBytes; }
};

// Deals a band of rows to all the pieces before it goes on to the next.
class Dealer {
 public:
  Dealer(const char* x, int64_t rows, int64_t row_bytes, const std::vector<Piece>& pieces)
      : x_(x), rows_(rows), row_bytes_(row_bytes), pieces_(pieces) {
    // Each piece's share of a band has to pay for starting its loop.
    int64_t share = 512, grain = 1;
    for (const Piece& piece : pieces) {
      if (!piece.takes_strands()) share = 4096;
      if (!piece.is_staged()) continue;
      grain = std::max(grain, kCacheLine / std::gcd<int64_t>(piece.bytes, kCacheLine));
      widest_staged_ = std::max(widest_staged_, piece.bytes);
    }
    const int64_t band_bytes = std::min<int64_t>(share * pieces.size(), kLargestBand);
    height_ = ((band_bytes - 1) / row_bytes / grain + 1) * grain;  // staged ones end on a line
  }

  int64_t bands() const { return (rows_ - 1) / height_ + 1; }

  CANN_HOT_LOOP void deal(int64_t first, int64_t last) const {
    const Scratch<char> stage(height_ * widest_staged_);
    const auto body = [&](int64_t band, int64_t distance, auto count) CANN_INLINE_LAMBDA {
      deal_bands<decltype(count)::value>((first + band) * height_, height_, distance * height_,
                                         stage.get());
    };
    // Each piece is a stream of its own, so two strands are enough.
    const int64_t whole = std::min(last, rows_ / height_);
    in_strands<2>(whole - first, height_ * row_bytes_, body);
    if (whole < last) deal_bands<1>(whole * height_, rows_ % height_, 0, stage.get());
  }

 private:
  static constexpr int64_t kLargestBand = 64 << 10;

  // Deals kCount bands of `height` rows, which start `distance` rows apart from `row`.
  template <int kCount>
  CANN_INLINE void deal_bands(int64_t row, int64_t height, int64_t distance, char* stage) const {
    const int64_t stride = row_bytes_;
    for (const Piece piece : pieces_) {
      const char* from = x_ + row * stride + piece.offset;
      char* to = piece.out + row * piece.bytes;
      const Axis strands{kCount, distance * stride, distance * piece.bytes};
      if (piece.takes_strands()) {
        for (int64_t i = 0; i < height; ++i, to += piece.bytes, from += stride) {
          copy_strands<kCount>(to, from, strands, piece.bytes);
        }
      } else {
        for (int i = 0; i < kCount; ++i, to += strands.weight, from += strands.stride) {
          write_band(piece, to, from, {height, stride, piece.bytes}, stage);
        }
      }
    }
  }

  static void write_band(const Piece& piece, char* to, const char* from, Axis band, char* stage) {
    if (!piece.streamed) return copy_rows(to, from, band, piece.bytes);
    if (piece.is_staged()) {
      copy_rows(stage, from, band, piece.bytes);
      // Each piece fetches as much of the next band as it writes of this one, after the shares of
      // the pieces before it. That keeps the bus busy in both directions.
      const uintptr_t next_band = uintptr_t(from) - piece.offset + band.size * band.stride;
      return stream(to, stage, band.size * piece.bytes, next_band + band.size * piece.offset);
    }
    for (int64_t i = 0; i < band.size; ++i, to += band.weight, from += band.stride) {
      stream(to, from, piece.bytes, uintptr_t(from) + kStreamLookahead);
    }
  }

  const char* const x_;
  const int64_t rows_, row_bytes_;
  const std::vector<Piece>& pieces_;
  int64_t height_, widest_staged_ = 0;
};

}  // namespace cann_cpu
