#include "floats.h"
#include "kernels.h"
#include "parallel.h"
#include "spans.h"

namespace cann_cpu {
namespace {

template <class X, class Divisor, class Out>
void divide(const char* x, const char* divisor, int64_t count, char* out) {
  const auto step = [](char* to, const char* a, const char* b) CANN_INLINE_LAMBDA {
    if constexpr (std::is_same_v<X, double> || std::is_same_v<Divisor, double>) {
      store_as<Out>(to, load_doubles<X>(a) / load_doubles<Divisor>(b));
    } else {
      store_as<Out>(to, load_floats<X>(a) / load_floats<Divisor>(b));
    }
  };
  for_each_block<kLanes<float>, sizeof(Out), sizeof(X), sizeof(Divisor)>(count, step, out, x,
                                                                         divisor);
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
  void (*kernel)(const char*, const char*, int64_t, char*) = nullptr;
  int64_t item = 0;
  with_float_type(x.dtype, [&](auto a) {
    with_float_type(divisor.dtype, [&](auto b) {
      with_float_type(out_dtype, [&](auto result) {
        kernel = divide<decltype(a), decltype(b), decltype(result)>;
        item = sizeof result;
      });
    });
  });

  const Layout x_layout(x), divisor_layout = tiled(divisor, x.shape);
  const int64_t total = x_layout.count();
  prefer_huge_pages(out, total * item);
  const int parts = part_count(total * (x.item + item), threads);
  parallel_for(total, parts, threads, [&](int, int64_t begin, int64_t end) {
    Reader a(x.data, x_layout, x.item), b(divisor.data, divisor_layout, divisor.item);
    for_each_span<2>({&a, &b}, begin, end, [&](int64_t position, int64_t count, auto data) {
      kernel(data[0], data[1], count, out + position * item);
    });
  });
}

}  // namespace cann_cpu
