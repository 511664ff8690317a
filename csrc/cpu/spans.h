// Presents inputs of any layout to elementwise loops as contiguous spans. What is not contiguous
// already passes through a buffer that fits in the cache, so there is never a copy of the input.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "gather.h"
#include "layout.h"
#include "prefetch.h"
#include "scratch.h"

namespace cann_cpu {

// `rows` ranges of `width` elements, which start `pitch` apart from the element `first`.
struct Tile {
  int64_t first, width, rows, pitch;
};

struct Span {
  const char* data;
  int64_t count;
};

// One thread's access to one input. It reads long runs in place, and gathers anything else.
class Reader {
 public:
  // The elements in each row of a full tile.
  static constexpr int64_t kTileWidth = 512;

  Reader(const char* data, const Layout& layout, int64_t item)
      : data_(data),
        layout_(layout),
        item_(item),
        dense_(layout[densest(layout.begin(), layout.rank())]),
        direct_(is_direct(layout, item)),
        transposed_(!direct_ && dense_.out_stride > 1 && dense_.stride < kCacheLine),
        capacity_(std::min(layout.count(),
                           (transposed_ ? kTileBytes * kTileWidth : kBufferBytes) / item)),
        repeat_(direct_ ? Repeat{} : find_repeat()),
        buffer_(direct_ ? 0 : capacity_ * item),
        cursor_(layout, 0) {}

  // A transposed input is read in tiles, or each cache line would be fetched many times. A tile's
  // rows are indices of the densest axis. This is how many it has, or 0 if no tiles are needed.
  int64_t tile_rows() const {
    return transposed_ && !repeat_.period && pitch() > kTileWidth ? kTileBytes / item_ : 0;
  }
  int64_t pitch() const { return dense_.out_stride; }
  int64_t rows_from(int64_t first) const { return dense_.size - first / pitch() % dense_.size; }

  void start(const Tile& tile) {
    tiled_ = tile.rows > 1 && tile_rows() > 0 && tile.pitch == pitch() &&
             tile.rows <= rows_from(tile.first) && tile.rows * tile.width <= capacity_;
    // Each row of a tile may repeat other elements, and would then refill the whole buffer.
    repeating_ = repeat_.period > 0 && (tile.rows == 1 || repeat_.extent == layout_.count());
    if (!repeating_) repeat_.held = -1;
    window_ = {tile.first, tiled_ ? tile.width : 0, tile.rows, tile.pitch};
    if (tiled_) {
      gather(data_, layout_, item_, tile.first, tile.first + tile.width, buffer_.get(),
             {tile.rows, dense_.stride, tile.width});
    }
  }

  // At least one element from `position`, which is in that row of the tile; `limit` is the row's
  // end.
  Span read(int64_t row, int64_t position, int64_t limit) {
    if (direct_) {
      const int64_t ahead = position - cursor_.element();
      ahead >= 0 && ahead <= cursor_.left_in_run() ? cursor_.advance(ahead)
                                                   : cursor_.seek(position);
      const char* const data = data_ + cursor_.offset();
      // The hardware prefetcher cannot know where the next row starts.
      const bool starts_row = layout_.rank() > 1 && cursor_.left_in_run() == layout_[0].size;
      if (starts_row && layout_[1].stride != 0) prefetch<1024>(data, layout_[1].stride);
      return {data, cursor_.left_in_run()};
    }
    if (tiled_) {
      const int64_t column = position - window_.first - row * window_.pitch;
      return {buffer_.get() + (row * window_.width + column) * item_, window_.width - column};
    }
    if (repeating_) return read_repeat(position);
    if (position >= window_.first + window_.width) {
      window_.first = position;
      window_.width = std::min(capacity_, limit - position);
      gather(data_, layout_, item_, position, position + window_.width, buffer_.get());
    }
    const int64_t used = position - window_.first;
    return {buffer_.get() + used * item_, window_.width - used};
  }

 private:
  static constexpr int64_t kBufferBytes = 16 << 10;

  // `extent` elements that repeat every `period`, so that one gather serves them all.
  struct Repeat {
    int64_t period = 0, extent = 0;
    int64_t held = -1;  // the first element of the extent that is in the buffer
  };

  // Whether runs are contiguous, and too long to gain from the buffer. A row that repeats gains
  // more, since it is gathered only once.
  static bool is_direct(const Layout& layout, int64_t item) {
    if (layout[0].stride != item) return layout.count() == 1;
    const bool repeats = layout.rank() == 2 && layout[1].stride == 0;
    return layout.rank() == 1 || layout[0].size * item >= (repeats ? kBufferBytes / 2 : 512);
  }

  // The outermost broadcast axis whose period fits the buffer twice, and which outlasts the buffer.
  Repeat find_repeat() const {
    Repeat outermost;
    for (const Axis& axis : layout_) {
      const int64_t extent = axis.size * axis.out_stride;
      const bool is_long = extent == layout_.count() || (!transposed_ && extent >= 2 * capacity_);
      if (axis.stride == 0 && 2 * axis.out_stride <= capacity_ && is_long)
        outermost = {axis.out_stride, extent};
    }
    return outermost;
  }

  Span read_repeat(int64_t position) {
    const int64_t first = position - position % repeat_.extent;
    if (std::exchange(repeat_.held, first) != first) {
      gather(data_, layout_, item_, first, first + capacity_, buffer_.get());
    }
    const int64_t phase = position % repeat_.period, count = capacity_ - phase;
    // Whole cache lines, so that an aligned result stays so.
    const int64_t lines = count < kCacheLine ? count : count & -kCacheLine;
    return {buffer_.get() + phase * item_, std::min(lines, first + repeat_.extent - position)};
  }

  const char* const data_;
  const Layout& layout_;
  const int64_t item_;
  const Axis dense_;
  const bool direct_, transposed_;
  const int64_t capacity_;  // in elements
  Repeat repeat_;
  const Scratch<char> buffer_;
  Cursor cursor_;
  bool tiled_ = false, repeating_ = false;
  Tile window_{};
};

// Calls `body(position, count, data)` until it has seen each element in [begin, end) once, in no
// set order. `data[i]` points at `count` contiguous elements from the i-th reader.
template <size_t kInputs, class Body>
void for_each_span(const std::array<Reader*, kInputs>& readers, int64_t begin, int64_t end,
                   Body body) {
  const auto visit = [&](const Tile& tile) {
    for (Reader* reader : readers) reader->start(tile);
    for (int64_t row = 0; row < tile.rows; ++row) {
      const int64_t limit = tile.first + row * tile.pitch + tile.width;
      for (int64_t position = limit - tile.width; position < limit;) {
        std::array<const char*, kInputs> data;
        int64_t count = limit - position;
        for (size_t i = 0; i < kInputs; ++i) {
          const Span span = readers[i]->read(row, position, limit);
          data[i] = span.data;
          count = std::min(count, span.count);
        }
        body(position, count, data);
        position += count;
      }
    }
  };

  // The reader with the smallest tiles sets the tiling, which then fits the others' buffers too.
  const Reader* tiled = nullptr;
  for (const Reader* reader : readers) {
    if (reader->tile_rows() > 0 && (!tiled || reader->tile_rows() < tiled->tile_rows()))
      tiled = reader;
  }
  if (!tiled) return visit({begin, end - begin, 1, 0});
  const int64_t pitch = tiled->pitch(), most_rows = tiled->tile_rows();
  while (begin < end) {
    const int64_t width = std::min(pitch - begin % pitch, end - begin);
    const int64_t rows =
        width < pitch ? 1 : std::min({most_rows, (end - begin) / pitch, tiled->rows_from(begin)});
    // A tile of fewer rows is wider, within the same area.
    const int64_t step = Reader::kTileWidth * (most_rows / rows);
    for (int64_t left = 0; left < width; left += step) {
      visit({begin + left, std::min(step, width - left), rows, pitch});
    }
    begin += rows * width;
  }
}

}  // namespace cann_cpu
