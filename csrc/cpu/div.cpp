#include "blocks.h"
#include "floats.h"
#include "kernels.h"
#include "parallel.h"
#include "spans.h"

namespace cann_cpu {
namespace {

template <class X, class Divisor, class Out>
struct Division {
  static constexpr bool kOneDType = std::is_same_v<X, Divisor> && std::is_same_v<X, Out>;
  static constexpr bool kInPairs = kOneDType && std::is_same_v<X, BFloat16>;
  static constexpr int kBlock = kInPairs ? kLanes<int16_t> : kLanes<float>;
  // Shorter rows would leave too many lanes idle.
  static constexpr int kShortestRow = std::max(kBlock, kModestBytes / 2);

  template <class T>
  static CANN_INLINE auto load_operand(const char* from) {
    if constexpr (kInPairs) {
      return load_bfloat16_pairs(from);
    } else if constexpr (std::is_same_v<X, double> || std::is_same_v<Divisor, double>) {
      return load_doubles<T>(from);
    } else {
      return load_floats<T>(from);
    }
  }

  static CANN_INLINE void divide(char* out, const char* x, const char* divisor) {
    store_as<Out>(out, load_operand<X>(x) / load_operand<Divisor>(divisor));
  }

  static CANN_HOT_LOOP void by_elements(const char* x, const char* divisor, int64_t count,
                                        char* out) {
    const auto step = [](auto... pointers) CANN_INLINE_LAMBDA { divide(pointers...); };
    for_each_block<kBlock, sizeof(Out), sizeof(X), sizeof(Divisor)>(count, step, out, x, divisor);
  }

  // The same for a single dtype, with the whole lines of the result streamed.
  static void streaming(const char* x, const char* divisor, int64_t count, char* out) {
    constexpr int kItem = sizeof(X);
    const auto step = [](auto... pointers) CANN_INLINE_LAMBDA { divide(pointers...); };
    const auto plainly = [&](int64_t first, int64_t few) {
      by_elements(x + first * kItem, divisor + first * kItem, few, out + first * kItem);
    };
    stream_blocks<kBlock, kItem, kItem, kItem>(count, step, plainly, out, x, divisor);
  }

  // Divides consecutive rows of at least kBlock elements, each by one of the divisors along `rows`.
  static void by_rows(const char* x, const char* divisor, Axis rows, int64_t width, char* out) {
    for (int64_t row = 0; row < rows.size; ++row) {
      Divisor repeated[kBlock];
      std::fill_n(repeated, kBlock, load<Divisor>(divisor + row * rows.stride));
      const auto constant = load_operand<Divisor>(reinterpret_cast<const char*>(repeated));
      const auto step = [&](int64_t i) CANN_INLINE_LAMBDA {
        store_as<Out>(out + i * sizeof(Out), load_operand<X>(x + i * sizeof(X)) / constant);
      };
      const int64_t last = (row + 1) * width - kBlock;
      int64_t i = row * width;
      for (; i + kBlock < last; i += 2 * kBlock) {
        prefetch_ahead<2 * kBlock * sizeof(X)>(x + i * sizeof(X));
        prefetch_ahead<2 * kBlock * sizeof(Out)>(out + i * sizeof(Out));
        step(i);
        step(i + kBlock);
      }
      if (i < last) step(i);
      step(last);
    }
  }
};

struct Loops {
  void (*by_elements)(const char* x, const char* divisor, int64_t count, char* out);
  decltype(by_elements) streaming;  // Null for mixed dtypes.
  void (*by_rows)(const char* x, const char* divisor, Axis rows, int64_t width, char* out);
  int64_t shortest_row, out_item;
};

Loops loops_for(DType x, DType divisor, DType out) {
  Loops loops{};
  with_float_type(x, [&](auto a) {
    with_float_type(divisor, [&](auto b) {
      with_float_type(out, [&](auto result) {
        using Chosen = Division<decltype(a), decltype(b), decltype(result)>;
        loops = {Chosen::by_elements, nullptr, Chosen::by_rows, Chosen::kShortestRow,
                 sizeof result};
        if constexpr (Chosen::kOneDType) loops.streaming = Chosen::streaming;
      });
    });
  });
  return loops;
}

// The divisor as a view with the shape of x: a dim of 6 tiled by 2 is 3 repeats, at stride 0, of 2.
Layout tiled(const Input& divisor, const std::vector<int64_t>& shape) {
  Layout layout;
  size_t own = divisor.shape.size();
  for (size_t dim = shape.size(); dim-- > 0;) {
    int64_t period = 1;
    if (own > 0) {
      period = divisor.shape[--own];
      layout.wrap(period, divisor.strides[own] * divisor.item);
    }
    layout.wrap(shape[dim] / period, 0);
  }
  return layout;
}

}  // namespace

void div(const Input& x, const Input& divisor, char* out, DType out_dtype, int threads) {
  if (x.numel() == 0) return;
  const Loops loops = loops_for(x.dtype, divisor.dtype, out_dtype);
  const Layout x_layout(x), tiles = tiled(divisor, x.shape);
  const int64_t total = x_layout.count(), item = loops.out_item;
  const int64_t traffic = total * (x.item + item) + divisor.numel() * divisor.item;
  const bool streamed = prepare_output(out, total * item, traffic, threads) && loops.streaming;
  const auto by_elements = streamed ? loops.streaming : loops.by_elements;

  // Where one divisor serves a whole row, it stays in a register, unless the row can be streamed.
  const int64_t width = tiles[0].size;
  const Axis across = tiles.rank() > 1 ? tiles[1] : Axis{1, 0, width};
  const bool by_rows = tiles[0].stride == 0 && width >= loops.shortest_row &&
                       x_layout.rank() == 1 && x_layout[0].stride == x.item &&
                       (!streamed || width * item < kShortestStream);

  const auto divide_elements = [&](int64_t begin, int64_t end) {
    if (begin == end) return;
    Reader a(x.data, x_layout, x.item, streamed), b(divisor.data, tiles, divisor.item, streamed);
    for_each_span<2>({&a, &b}, begin, end, [&](int64_t position, int64_t count, auto data) {
      by_elements(data[0], data[1], count, out + position * item);
    });
  };
  const auto divide_rows = [&](int64_t first, int64_t last) {
    while (first < last) {
      const Axis rows{std::min(last - first, across.size - first % across.size), across.stride, 0};
      const int64_t position = first * width;
      loops.by_rows(x.data + position * x.item, divisor.data + Cursor(tiles, position).offset(),
                    rows, width, out + position * item);
      first += rows.size;
    }
  };
  const int parts = part_count(traffic, threads);
  parallel_for(total, parts, threads, [&](int, int64_t begin, int64_t end) {
    const int64_t first = (begin + width - 1) / width, last = end / width;
    if (!by_rows || first >= last) return divide_elements(begin, end);
    divide_elements(begin, first * width);
    divide_rows(first, last);
    divide_elements(last * width, end);
  });
}

}  // namespace cann_cpu
