// Running a loop over whole rows of the last dim, and the largest magnitude in part of one.
#pragma once

#include <algorithm>

#include "floats.h"
#include "gather.h"
#include "layout.h"
#include "parallel.h"
#include "scratch.h"

namespace cann_cpu {

// Calls `body(row, data)` with the contiguous elements of each row of a non-empty `x`. Rows that
// are not contiguous are gathered, a few at a time, into a buffer that fits in the cache.
template <class Body>
void for_each_row(const Input& x, int threads, Body body) {
  constexpr int64_t kBufferBytes = 256 << 10;
  const Layout layout(x);
  const int64_t columns = x.shape.back(), row_bytes = columns * x.item;
  const bool is_direct = layout[0].stride == x.item && layout[0].size % columns == 0;
  const auto read_in_place = [&](int, int64_t begin, int64_t end) {
    Cursor cursor(layout, begin * columns);
    for (int64_t row = begin; row < end; ++row, cursor.advance(columns)) {
      body(row, x.data + cursor.offset());
    }
  };
  const auto read_gathered = [&](int, int64_t begin, int64_t end) {
    const int64_t batch = std::clamp<int64_t>(kBufferBytes / row_bytes, 1, end - begin);
    const Scratch<char> buffer(batch * row_bytes);
    for (int64_t first = begin; first < end; first += batch) {
      const int64_t stop = std::min(first + batch, end);
      gather(x.data, layout, x.item, first * columns, stop * columns, buffer.get());
      for (int64_t row = first; row < stop; ++row) {
        body(row, buffer.get() + (row - first) * row_bytes);
      }
    }
  };
  const int64_t rows = layout.count() / columns;
  const int parts = part_count(layout.count() * (x.item + 1), std::min<int64_t>(threads, rows));
  if (is_direct) return parallel_for(rows, parts, threads, read_in_place);
  parallel_for(rows, parts, threads, read_gathered);
}

// The largest of the magnitudes from keep_largest.
template <class T>
CANN_INLINE float amax_of(Vec<Bits<T>> largest) {
  const Vec<Bits<T>> bits = ~min_of_lanes(~largest);
  if constexpr (std::is_same_v<T, BFloat16>) return F32(U32(bits) << 16)[0];
  return load_floats<T>(reinterpret_cast<const char*>(&bits))[0];
}

}  // namespace cann_cpu
