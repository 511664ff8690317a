#include "float8.h"
#include "groups.h"
#include "kernels.h"

namespace cann_cpu {
namespace {

template <class Format, class Out>
void dequantize(const char* y, int64_t count, float scale, char* out) {
  if (scale == 0) {
    std::memset(out, 0, count * sizeof(Out));
    return;
  }
  const auto step = [&](char* to, const char* from) CANN_INLINE_LAMBDA {
    char decoded[kVectorBytes];
    store(decoded, Format::decode(widen(load<HalfVec<uint8_t>>(from))));
    for (int lane = 0; lane < kLanes<int16_t>; lane += kLanes<float>) {
      const F32 values = load_floats<typename Format::Decoded>(decoded + 2 * lane);
      store_as<Out>(to + lane * sizeof(Out), values * Format::kFactor / scale);
    }
  };
  for_each_block<kLanes<int16_t>, sizeof(Out), 1>(count, step, out, y);
}

}  // namespace

void grouped_dequant(const Input& y, const Input& scale, const std::vector<int64_t>& ends,
                     char* out, DType out_dtype, int threads) {
  if (y.numel() == 0) return;
  void (*kernel)(const char*, int64_t, float, char*) = nullptr;
  int64_t item = 0;
  with_float_type(out_dtype, [&](auto element) {
    using Out = decltype(element);
    item = sizeof(Out);
    with_float8_type(y.dtype, false,
                     [&](auto format) { kernel = dequantize<decltype(format), Out>; });
  });
  prepare_output(out, y.numel() * item, y.numel() * (item + 1), threads);
  const auto span = [&](size_t, float factor, int64_t position, int64_t count, const char* data) {
    kernel(data, count, factor, out + position * item);
  };
  for_each_group_span(y, scale, ends, item + 1, threads, span);
}

}  // namespace cann_cpu
