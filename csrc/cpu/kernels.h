// The CPU kernels. They see pointers, sizes and a thread count, and trust them: meta/ has checked
// the call. Inputs may have any strides and alignment; outputs are contiguous.
#pragma once

#include <cstdint>
#include <vector>

namespace cann_cpu {

// In the order of _DTYPES in cpu/native.py.
enum class DType {
  kUInt8,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kHalf,
  kBFloat16,
  kFloat,
  kDouble,
  kE4M3,
  kE5M2,
  kOpaque,  // can only be copied
};

struct Input {
  const char* data;
  DType dtype;
  int64_t item;  // bytes in an element
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // in elements

  int64_t numel() const {
    uint64_t product = 1;  // may wrap on its way to a zero
    for (const int64_t size : shape) product *= size;
    return product;
  }
};

// A negative dim reduces all of x.
void argmin(const Input& x, int64_t dim, char* out, DType out_dtype, int threads);

void broadcast_to(const Input& x, const std::vector<int64_t>& shape, char* out, int threads);

void split_v(const Input& x, const std::vector<int64_t>& sizes, int64_t dim,
             const std::vector<char*>& outs, int threads);

void div(const Input& x, const Input& divisor, char* out, DType out_dtype, int threads);

// `ends` holds each group's end row; rows after the last are padding. kUInt8 means HiFloat8.
void grouped_quant_max(const Input& x, const Input& scale, const std::vector<int64_t>& ends,
                       bool hybrid, char* y, DType y_dtype, char* amax, int threads);

void grouped_dequant(const Input& y, const Input& scale, const std::vector<int64_t>& ends,
                     char* out, DType out_dtype, int threads);

// A float32 scale for each row of a non-empty x. With `multiplies`, int8 codes are those of
// x * (target / amax), as on the 910B, rather than of x / scale. kUInt8 means HiFloat8.
void dynamic_quant(const Input& x, double target, bool multiplies, char* y, DType y_dtype,
                   char* scales, int threads);

struct MxRounding {
  bool scales_up;  // so that no value saturates
  bool ties_away;  // for FP4
};

// An E8M0 scale for each 32 elements of a row of a non-empty x, and a 0 after an odd count of them.
// kUInt8 means FP4 E2M1, two to a byte.
void dynamic_mx_quant(const Input& x, MxRounding rounding, char* y, DType y_dtype, char* scales,
                      int threads);

}  // namespace cann_cpu
