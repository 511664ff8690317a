// Presents inputs of any layout to elementwise loops as contiguous spans. What is not contiguous
// already passes through a buffer that fits in the cache, so there is never a copy of the input.
#pragma once

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "gather.h"
#include "layout.h"
#include "output.h"
#include "scratch.h"
#include "tiling.h"

namespace cann_cpu {

// `rows` stretches of `width` elements, which start `pitch` apart from the element `first`.
struct Tile {
  int64_t first, width, rows, pitch;
};

struct Span {
  const char* data;
  int64_t count;
};

// One thread's window on one input.
class Reader {
 public:
  // If the result is `streamed`, spans have to be long enough for that.
  Reader(const char* data, const Layout& layout, int64_t item, bool streamed = false)
      : data_(data),
        layout_(layout),
        item_(item),
        direct_(is_direct(layout, item, streamed ? kShortestStream : kShortestDirectRun)),
        tiling_(direct_ ? Tiling{} : find_tiling(layout, item, streamed)),
        repeat_(direct_ ? Repeat{} : find_repeat()),
        capacity_(std::min(layout.count(), room_for(repeat_.period))),
        buffer_(direct_ ? 0 : capacity_ * item),
        cursor_(layout, 0) {}

  const Tiling& tiling() const { return tiling_; }
  // Whether rows of a tile, which are `pitch()` apart, are too long to buffer whole.
  bool wants_tiles() const {
    return !repeat_.period && tiling_.is_needed() && pitch() > tiling_.width;
  }
  int64_t pitch() const { return tiling_.dense.weight; }
  int64_t rows_from(int64_t first) const {
    return tiling_.dense.size - first / pitch() % tiling_.dense.size;
  }

  void start(const Tile& tile) {
    tiled_ = tile.rows > 1 && wants_tiles() && tile.pitch == pitch() &&
             tile.rows <= rows_from(tile.first) && tile.rows * tile.width <= capacity_;
    // Each row of a tile may lie in another reach, and would then cost a whole buffer's gather.
    repeating_ = repeat_.period > 0 && (tile.rows == 1 || repeat_.reach == layout_.count());
    if (!repeating_) repeat_.held = -1;
    window_ = {tile.first, tiled_ ? tile.width : 0, tile.rows, tile.pitch};
    if (tiled_) {
      gather(data_, layout_, item_, tile.first, tile.first + tile.width, buffer_.get(),
             {tile.rows, tiling_.dense.stride, tile.width});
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
      // The CPU cannot guess where the next row starts.
      if (layout_.rank() > 1 && layout_[1].stride != 0 &&
          cursor_.left_in_run() == layout_[0].size) {
        for (int line = 0; line < kStreamLookahead; line += kCacheLine)
          prefetch(data, layout_[1].stride + line);
      }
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
  static constexpr int64_t kSmallBuffer = 8 << 10, kLargeBuffer = 32 << 10;
  static constexpr int64_t kShortestDirectRun = 512;

  // `reach` elements that repeat every `period`, so that one gather serves them all.
  struct Repeat {
    int64_t period = 0, reach = 0;
    int64_t held = -1;  // the first element of the reach that is in the buffer
  };

  // Whether runs are contiguous, and too long to gain from the buffer. A row that repeats gains
  // more, since it is gathered only once, and most if it ends within a line.
  static bool is_direct(const Layout& layout, int64_t item, int64_t shortest) {
    if (layout[0].stride != item) return layout.count() == 1;
    const int64_t bytes = layout[0].size * item;
    if (layout.rank() == 2 && layout[1].stride == 0) {
      shortest = (bytes % kCacheLine == 0 ? kSmallBuffer : kLargeBuffer) / 2;
    }
    return layout.rank() == 1 || bytes >= shortest;
  }

  // How many elements to buffer. Their `period` is 0 if they do not repeat.
  int64_t room_for(int64_t period) const {
    if (tiling_.is_needed()) return tiling_.area();
    if (period > 0) return std::clamp(2 * period, kSmallBuffer / item_, kLargeBuffer / item_);
    // Memory idles while short runs are put together, and takes time to get going again.
    const bool has_short_runs = layout_[0].stride != item_ || layout_[0].size * item_ < kCacheLine;
    return (has_short_runs ? kLargeBuffer : kSmallBuffer) / item_;
  }

  Repeat find_repeat() const {
    Repeat outermost;
    for (const Axis& axis : layout_) {
      const int64_t reach = axis.size * axis.weight, room = room_for(axis.weight);
      const bool pays = reach == layout_.count() || (!tiling_.is_needed() && reach >= 2 * room);
      if (axis.stride == 0 && 2 * axis.weight <= room && pays) outermost = {axis.weight, reach};
    }
    return outermost;
  }

  Span read_repeat(int64_t position) {
    const int64_t first = position - position % repeat_.reach;
    if (std::exchange(repeat_.held, first) != first) {
      gather(data_, layout_, item_, first, first + capacity_, buffer_.get());
    }
    const int64_t phase = position % repeat_.period, count = capacity_ - phase;
    // Whole lines, so that an aligned result stays so.
    const int64_t lines = count < kCacheLine ? count : count & -kCacheLine;
    return {buffer_.get() + phase * item_, std::min(lines, first + repeat_.reach - position)};
  }

  const char* const data_;
  const Layout& layout_;
  const int64_t item_;
  const bool direct_;
  const Tiling tiling_;
  Repeat repeat_;  // This and the next two are worked out from the members above.
  const int64_t capacity_;
  const Scratch<char> buffer_;
  Cursor cursor_;
  bool tiled_ = false, repeating_ = false;
  Tile window_{};
};

// Calls `body(position, count, data)` until it has seen each element in [begin, end) once, in no
// set order. `data[i]` points at `count` consecutive elements from the i-th reader. A span that is
// longer than `grain` ends on a multiple of it.
template <size_t kInputs, class Body>
void for_each_span(const std::array<Reader*, kInputs>& readers, int64_t begin, int64_t end,
                   Body body, int64_t grain = 1) {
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
        if (grain > 1 && count > grain) count -= (position + count) % grain;
        body(position, count, data);
        position += count;
      }
    }
  };

  // The leader is one that would otherwise waste lines, and not only pages. Among those it has the
  // smallest tiles, which then fit the others' buffers.
  const auto claim = [](const Reader* reader) {
    const Tiling& tiling = reader->tiling();
    return std::tuple(reader->wants_tiles(), tiling.dense.stride < kCacheLine, -tiling.area());
  };
  const Reader& leader = **std::max_element(readers.begin(), readers.end(),
                                            [&](auto a, auto b) { return claim(a) < claim(b); });
  if (!leader.wants_tiles()) return visit({begin, end - begin, 1, 0});
  const Tiling tiling = leader.tiling();
  const int64_t pitch = leader.pitch();
  while (begin < end) {
    const int64_t width = std::min(pitch - begin % pitch, end - begin);
    const int64_t rows =
        width < pitch ? 1 : std::min({tiling.rows, (end - begin) / pitch, leader.rows_from(begin)});
    // A tile of few rows is wider, or it would not pay for starting its loops.
    const int64_t step = tiling.width * (tiling.rows / rows);
    for (int64_t left = 0; left < width; left += step) {
      visit({begin + left, std::min(step, width - left), rows, pitch});
    }
    begin += rows * width;
  }
}

// Like gather, for a range of a result that may be streamed. It is written once for each step along
// `copies`, whose stride is 0.
inline void gather_result(const char* from, const Layout& layout, int64_t item, int64_t begin,
                          int64_t end, char* to, bool streamed, Axis copies = kOnce) {
  const bool transposes_again = copies.size > 1 && find_tiling(layout, item, streamed).is_needed();
  if (!streamed && !transposes_again) return gather(from, layout, item, begin, end, to, copies);
  // So that the reader's windows start on lines.
  const int64_t aligned = std::min(begin + bytes_to_next_line(to) / item, end);
  if (begin < aligned) gather(from, layout, item, begin, aligned, to, copies);
  Reader reader(from, layout, item, streamed);
  for_each_span<1>({&reader}, aligned, end, [&](int64_t position, int64_t count, auto data) {
    for (int64_t copy = 0; copy < copies.size; ++copy) {
      char* const target = to + (copy * copies.weight + position - begin) * item;
      if (streamed) {
        stream(target, data[0], count * item, uintptr_t(data[0]) + kStreamLookahead);
      } else {
        std::memcpy(target, data[0], count * item);
      }
    }
  });
}

}  // namespace cann_cpu
