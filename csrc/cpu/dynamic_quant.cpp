#include "blocks.h"
#include "float8.h"
#include "huge_pages.h"
#include "kernels.h"
#include "rows.h"

namespace cann_cpu {
namespace {

struct Int8 {
  static CANN_INLINE I8 encode(Values first, Values second) {
    return in_order(pack(integers(first), integers(second)));
  }

 private:
  // The last place of the sum is 1, so the adder does the rounding.
  static CANN_INLINE F32 in_low_bits(F32 v) {
    const F32 bounded = vmax(vmin(v, splat<F32>(127)), splat<F32>(-128));
    return F32(I32(bounded + 0x1.8p23f) & (v == v));
  }

  static CANN_INLINE I16 integers(Values v) {
    return I16(zip_halves<0>(in_low_bits(v.even), in_low_bits(v.odd)));
  }
};

template <class T>
CANN_HOT_LOOP float row_amax(const char* x, int64_t count) {
  constexpr int64_t kStep = kLanes<int16_t> * sizeof(T);
  const int64_t bytes = count * sizeof(T);
  Vec<Bits<T>> largest{};
  if (bytes < kStep) {
    char padded[kStep] = {};
    std::memcpy(padded, x, bytes);
    keep_largest<T>(padded, largest);
  } else {
#pragma GCC unroll 4
    for (int64_t at = 0; at < bytes - kStep; at += kStep) keep_largest<T>(x + at, largest);
    keep_largest<T>(x + bytes - kStep, largest);
  }
  return amax_of<T>(largest);
}

// Reads a row from the cache, where row_amax left it, and meanwhile fetches the next from memory.
template <class T, class Format, bool kMultiplies>
CANN_HOT_LOOP void encode_row(const char* x, int64_t count, float operand, char* y) {
  const F32 by = splat<F32>(operand);
  const auto scaled = [&](const char* from) CANN_INLINE_LAMBDA {
    const Values v = load_values<T>(from);
    return kMultiplies ? v * by : v / Values{by, by};
  };
  const auto step = [&](char* to, const char* from) CANN_INLINE_LAMBDA {
    prefetch<kVectorBytes * sizeof(T)>(from, count * sizeof(T));
    store(to, Format::encode(scaled(from), scaled(from + kLanes<int16_t> * sizeof(T))));
  };
  for_each_block<kVectorBytes, 1, sizeof(T)>(count, step, y, x);
}

using RowEncoder = void (*)(const char*, int64_t, float, char*);

template <class T>
RowEncoder encoder(DType y_dtype, bool multiplies) {
  if (multiplies) return encode_row<T, Int8, true>;
  if (y_dtype == DType::kInt8) return encode_row<T, Int8, false>;
  if (y_dtype == DType::kE4M3) return encode_row<T, E4M3, false>;
  if (y_dtype == DType::kE5M2) return encode_row<T, E5M2, false>;
  return encode_row<T, HiFloat8<false>, false>;
}

}  // namespace

void dynamic_quant(const Input& x, double target, bool multiplies, char* y, DType y_dtype,
                   char* scales, int threads) {
  advise_huge_pages(y, x.numel());
  with_float_type(x.dtype, [&](auto element) {
    using T = decltype(element);
    if constexpr (!std::is_same_v<T, double>) {
      const auto encode = encoder<T>(y_dtype, multiplies);
      const int64_t columns = x.shape.back();
      for_each_row(x, threads, [&](int64_t row, const char* data) {
        const float amax = row_amax<T>(data, columns), scale = amax * float(1 / target);
        store(scales + row * sizeof scale, scale);
        encode(data, columns, multiplies ? float(target) / amax : scale, y + row * columns);
      });
    }
  });
}

}  // namespace cann_cpu
