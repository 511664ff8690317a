// The inner loops of argmin. Every dtype is compared through signed integer keys of its own width,
// which order as torch.argmin does: NaN lowest, and -0.0 equal to 0.0.
#pragma once

#include <algorithm>
#include <limits>

#include "scratch.h"
#include "simd.h"

namespace cann_cpu {

template <class Integer>
struct IntegerOrder {
  using Key = std::make_signed_t<Integer>;

  static CANN_INLINE Vec<Key> keys(Vec<Key> bits) {
    return std::is_signed_v<Integer> ? bits : bits ^ std::numeric_limits<Key>::min();
  }
};

template <class Bits, Bits kInfinity>
struct FloatOrder {
  using Key = Bits;

  static CANN_INLINE Vec<Key> keys(Vec<Key> bits) {
    using Limits = std::numeric_limits<Key>;
    const Vec<Key> magnitude = bits & Limits::max();
    return magnitude > kInfinity ? splat<Vec<Key>>(Limits::min()) : with_sign_of(magnitude, bits);
  }
};

template <class Order>
struct ArgminLoops {
  using Key = typename Order::Key;
  using V = Vec<Key>;
  static constexpr int64_t kItem = sizeof(Key), kWidth = kLanes<Key>;
  static constexpr Key kHighest = std::numeric_limits<Key>::max();
  static constexpr int64_t kShortRow = std::min<int64_t>(16 * kWidth, kHighest);
  static constexpr int kRowsAtOnce = 4;

  struct Best {
    Key key;
    int64_t index;
  };

  static CANN_INLINE V keys_at(const char* data) { return Order::keys(load<V>(data)); }

  // For less than a vector of elements. Reads on past them, but never past `limit`.
  static CANN_INLINE V keys_at(const char* data, const char* limit) {
    if (__builtin_expect(limit - data >= kVectorBytes, 1)) return keys_at(data);
    char padded[kVectorBytes] = {};
    std::memcpy(padded, data, limit - data);
    return keys_at(padded);
  }

  // At most kShortRow consecutive elements, with no branch that depends on them.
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

  // At least a vector of consecutive elements. Finds the block that has the least key, and looks
  // for the index in that block alone.
  static CANN_HOT_LOOP Best long_row(const char* data, int64_t n) {
    constexpr int64_t kBlock = 16 * kWidth;
    Key key = kHighest;
    int64_t block = 0, start = 0;
    const auto close_block = [&](V least) CANN_INLINE_LAMBDA {
      const Key found = min_of_lanes(least)[0];
      block = found < key ? start : block;
      key = std::min(key, found);
    };
    for (; start + kBlock <= n; start += kBlock) {
      V even = splat<V>(kHighest), odd = even;
#pragma GCC unroll 8
      for (int64_t i = 0; i < kBlock; i += 2 * kWidth) {
        prefetch(data + (start + i) * kItem);
        even = vmin(even, keys_at(data + (start + i) * kItem));
        odd = vmin(odd, keys_at(data + (start + i + kWidth) * kItem));
      }
      close_block(vmin(even, odd));
    }
    if (start < n) {
      V least = keys_at(data + (n - kWidth) * kItem);
      for (int64_t i = start; i + kWidth < n; i += kWidth) {
        least = vmin(least, keys_at(data + i * kItem));
      }
      close_block(least);
    }
    for (int64_t i = block; i < n; i += kWidth) {
      const int64_t at = std::min(i, n - kWidth);
      const int lane = first_true(keys_at(data + at * kItem) == key);
      if (lane >= 0) return {key, at + lane};
    }
    return {key, block};  // another thread has written to the input
  }

  // Consecutive rows of a matrix, and the end of the memory that may be read.
  struct Rows {
    const char* data;
    int64_t pitch;
    const char* limit;
  };

  // Reduces each of `width` consecutive columns over `n` rows. `fetch(first, count)` gives up to
  // kRowsAtOnce of them, and `state` has room for two vectors for each vector of columns.
  template <class Fetch>
  static CANN_INLINE void columns(int64_t width, int64_t n, Fetch fetch, V* state, Key* keys,
                                  int64_t* indices) {
    // Index lanes are as narrow as keys, so they count from the start of an epoch. -1 is "earlier".
    constexpr int64_t kEpoch = std::min<int64_t>(kHighest, 1 << 30) / kRowsAtOnce * kRowsAtOnce;
    const int64_t slots = (width + kWidth - 1) / kWidth,
                  last = std::max<int64_t>(width - kWidth, 0);
    for (int64_t slot = 0; slot < slots; ++slot) {
      state[2 * slot] = splat<V>(kHighest);
      state[2 * slot + 1] = V{};
    }
    for (int64_t epoch = 0; epoch < n; epoch += kEpoch) {
      const int64_t length = std::min(kEpoch, n - epoch);
      for (int64_t row = 0; row < length; row += kRowsAtOnce) {
        const int64_t count = std::min<int64_t>(kRowsAtOnce, length - row);
        const Rows rows = fetch(epoch + row, count);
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
      if (epoch == 0) {
        std::copy_n(keys, width, indices);
      } else {
        for (int64_t i = 0; i < width; ++i) indices[i] = keys[i] < 0 ? indices[i] : epoch + keys[i];
      }
      if (epoch + length == n) unload(0);
    }
  }
};

}  // namespace cann_cpu
