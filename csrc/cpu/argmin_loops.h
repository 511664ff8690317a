// The inner loops of argmin. Every dtype is compared through signed integer keys of its own width,
// which order as torch.argmin does: NaN lowest, and -0.0 equal to 0.0. A vector is a ShortVec.
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "prefetch.h"
#include "simd.h"
#include "streams.h"

namespace cann_cpu {

template <class Integer>
struct IntegerOrder {
  using Key = std::make_signed_t<Integer>;
  using Native = void;

  static CANN_INLINE ShortVec<Key> keys(ShortVec<Key> bits) {
    return std::is_signed_v<Integer> ? bits : bits ^ std::numeric_limits<Key>::min();
  }
};

template <class Bits, Bits kInfinity, class Float = void>
struct FloatOrder {
  using Key = Bits;
  using Native = Float;  // the type, if the CPU can compare it

  static CANN_INLINE ShortVec<Key> keys(ShortVec<Key> bits) {
    using Limits = std::numeric_limits<Key>;
    const ShortVec<Key> magnitude = bits & Limits::max();
    return magnitude > kInfinity ? splat<ShortVec<Key>>(Limits::min())
                                 : with_sign_of(magnitude, bits);
  }
};

// The least key that each lane has seen. Comparing floats as they are saves making most keys.
template <class Order, class Float = typename Order::Native>
class RunningMin {
  using V = ShortVec<typename Order::Key>;

 public:
  CANN_INLINE void take(const char* data) {
    const auto values = load<ShortVec<Float>>(data);
    least_ = vmin(least_, values);
    nan_ |= V(values != values);
  }
  CANN_INLINE V keys() const { return Order::keys(V(least_) | nan_); }  // all ones is a NaN

 private:
  ShortVec<Float> least_ = splat<ShortVec<Float>>(std::numeric_limits<Float>::infinity());
  V nan_{};
};

template <class Order>
class RunningMin<Order, void> {
  using V = ShortVec<typename Order::Key>;

 public:
  CANN_INLINE void take(const char* data) { least_ = vmin(least_, Order::keys(load<V>(data))); }
  CANN_INLINE V keys() const { return least_; }

 private:
  V least_ = splat<V>(std::numeric_limits<typename Order::Key>::max());
};

template <class Order>
struct ArgminLoops {
  using Key = typename Order::Key;
  using V = ShortVec<Key>;
  static constexpr int64_t kItem = sizeof(Key), kWidth = kShortVectorBytes / kItem;
  static constexpr Key kHighest = std::numeric_limits<Key>::max();
  static constexpr int64_t kShortRow = std::min<int64_t>(16 * kWidth, kHighest);
  static constexpr int kRowsAtOnce = 8;

  struct Best {
    Key key;
    int64_t index;
  };

  static CANN_INLINE V keys_at(const char* data) { return Order::keys(load<V>(data)); }

  // For less than a vector of elements. Reads on past them, but never past `limit`.
  static CANN_INLINE V keys_at(const char* data, const char* limit) {
    if (__builtin_expect(limit - data >= kShortVectorBytes, 1)) return keys_at(data);
    char padded[kShortVectorBytes] = {};
    std::memcpy(padded, data, limit - data);
    return keys_at(padded);
  }

  // At most kShortRow contiguous elements, with no branch that depends on them.
  static CANN_INLINE Best short_row(const char* data, int64_t n, const char* limit) {
    const V highest = splat<V>(kHighest);
    V where = iota<V>();
    V least = n < kWidth ? (where < Key(n) ? keys_at(data, limit) : highest) : keys_at(data);
    for (int64_t i = kWidth; i < n; i += kWidth) {
      const int64_t start = std::min(i, n - kWidth);
      const V keys = keys_at(data + start * kItem);
      where = keys < least ? iota<V>() + Key(start) : where;
      least = vmin(least, keys);
    }
    const V key = min_of_lanes(least);
    if (n <= kWidth) return {key[0], first_true(least == key)};
    return {key[0], min_of_lanes(V(least == key ? where : highest))[0]};
  }

  // kRows rows, `pitch` apart and of at least a vector of contiguous elements, together. Finds
  // the block that has a row's least key, and looks for the index in that block alone.
  template <int kRows>
  static CANN_HOT_LOOP std::array<Best, kRows> long_rows(const char* data, int64_t pitch,
                                                         int64_t n) {
    constexpr int64_t kBlock = 16 * kWidth, kLine = kCacheLine / kItem;
    std::array<Best, kRows> best;
    best.fill({kHighest, 0});
    int64_t start = 0;
    const auto close_block = [&](int row, RunningMin<Order> least) CANN_INLINE_LAMBDA {
      const Key found = min_of_lanes(least.keys())[0];
      best[row].index = found < best[row].key ? start : best[row].index;
      best[row].key = std::min(best[row].key, found);
    };
    for (; start + kBlock <= n; start += kBlock) {
      RunningMin<Order> least[kRows];
      for (int64_t line = start; line < start + kBlock; line += kLine) {
#pragma GCC unroll 4
        for (int row = 0; row < kRows; ++row) {
          const char* const at = data + row * pitch + line * kItem;
          prefetch(at, kPrefetchDistance / kRows);
          for (int i = 0; i < kCacheLine; i += kShortVectorBytes) least[row].take(at + i);
        }
      }
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) close_block(row, least[row]);
    }
    for (int row = 0; row < kRows; ++row, data += pitch) {
      if (start < n) {
        RunningMin<Order> least;
        for (int64_t i = start; i + kWidth < n; i += kWidth) {
          prefetch(data + i * kItem, kPrefetchDistance / kRows);
          least.take(data + i * kItem);
        }
        least.take(data + (n - kWidth) * kItem);
        close_block(row, least);
      }
      best[row].index = find(data, n, best[row]);
    }
    return best;
  }

  // A row by itself, which is cut into kStreams segments if each would have a page.
  static Best long_row(const char* data, int64_t n) {
    const int64_t length = n / kStreams;
    if (length * kItem < kPage) return long_rows<1>(data, 0, n)[0];
    // The segments overlap by the remainder.
    const auto segments = long_rows<kStreams>(data, length * kItem, length + n % kStreams);
    Best best = segments[0];
    for (int i = 1; i < kStreams; ++i) {
      if (segments[i].key < best.key) best = {segments[i].key, i * length + segments[i].index};
    }
    return best;
  }

  // The first index of a key, from `from.index` on.
  static CANN_INLINE int64_t find(const char* data, int64_t n, Best from) {
    for (int64_t i = from.index; i < n; i += kWidth) {
      const int64_t at = std::min(i, n - kWidth);
      const int lane = first_true(keys_at(data + at * kItem) == from.key);
      if (lane >= 0) return at + lane;
    }
    return from.index;  // another thread has written to the input
  }

  // Consecutive rows of a matrix, and the end of the memory that may be read.
  struct Rows {
    const char* data;
    int64_t pitch;
    const char* limit;
  };

  // Reduces each of `width` contiguous columns over `n` rows. `fetch(first, count)` gives up to
  // kRowsAtOnce of them, and `state` has room for two vectors for each vector of columns.
  template <class Fetch>
  static CANN_INLINE void columns(int64_t width, int64_t n, Fetch fetch, V* state, Key* keys,
                                  int64_t* indices) {
    // Index lanes are as narrow as keys, so they count from the start of a block of rows.
    // -1 stands for an earlier block.
    constexpr int64_t kBlock = std::min<int64_t>(kHighest, 1 << 30) / kRowsAtOnce * kRowsAtOnce;
    const int64_t slots = (width + kWidth - 1) / kWidth,
                  last = std::max<int64_t>(width - kWidth, 0);
    for (int64_t slot = 0; slot < slots; ++slot) {
      state[2 * slot] = splat<V>(kHighest);
      state[2 * slot + 1] = V{};
    }
    for (int64_t start = 0; start < n; start += kBlock) {
      const int64_t length = std::min(kBlock, n - start);
      for (int64_t row = 0; row < length; row += kRowsAtOnce) {
        const int64_t count = std::min<int64_t>(kRowsAtOnce, length - row);
        const Rows rows = fetch(start + row, count);
        const auto sweep = [&](auto rows_now, auto narrow) CANN_INLINE_LAMBDA {
          for (int64_t slot = 0; slot < slots; ++slot) {
            const char* data = rows.data + std::min(slot * kWidth, last) * kItem;
            V least = state[2 * slot], where = state[2 * slot + 1];
            for (int64_t i = 0; i < rows_now; ++i, data += rows.pitch) {
              const V next = narrow ? keys_at(data, rows.limit) : keys_at(data);
              where = next < least ? splat<V>(Key(row + i)) : where;
              least = vmin(least, next);
            }
            state[2 * slot] = least;
            state[2 * slot + 1] = where;
          }
        };
        if (width < kWidth) {
          sweep(count, std::true_type{});
        } else if (count < kRowsAtOnce) {
          sweep(count, std::false_type{});
        } else {
          sweep(std::integral_constant<int, kRowsAtOnce>{}, std::false_type{});
        }
      }
      // `keys` is free until the end, and has room for a vector after its last column.
      const auto unload = [&](int half) CANN_INLINE_LAMBDA {
        for (int64_t slot = 0; slot < slots; ++slot) {
          store(keys + std::min(slot * kWidth, last),
                std::exchange(state[2 * slot + half], splat<V>(-1)));
        }
      };
      unload(1);
      if (start == 0) {
        std::copy_n(keys, width, indices);
      } else {
        for (int64_t i = 0; i < width; ++i) indices[i] = keys[i] < 0 ? indices[i] : start + keys[i];
      }
      if (start + length == n) unload(0);
    }
  }
};

}  // namespace cann_cpu
