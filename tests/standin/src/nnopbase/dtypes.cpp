#include "nnopbase/dtypes.h"

namespace standin {
namespace {

struct Traits {
  Dtype dtype;
  const char* name;
  int64_t size;
};

constexpr Traits kTraits[] = {
    {kF32, "float32", 4},
    {kF16, "float16", 2},
    {kBF16, "bfloat16", 2},
    {kF64, "float64", 8},
    {kI8, "int8", 1},
    {kI16, "int16", 2},
    {kI32, "int32", 4},
    {kI64, "int64", 8},
    {kU8, "uint8", 1},
    {kU16, "uint16", 2},
    {kU32, "uint32", 4},
    {kU64, "uint64", 8},
    {kBool, "bool", 1},
    {kC32, "complex32", 4},
    {kC64, "complex64", 8},
    {kC128, "complex128", 16},
    {kHiF8, "hifloat8", 1},
    {kE5M2, "float8_e5m2", 1},
    {kE4M3, "float8_e4m3fn", 1},
    {kE8M0, "float8_e8m0fnu", 1},
};

Traits TraitsOf(Dtype dtype) {
  for (const Traits& traits : kTraits) {
    if (traits.dtype == dtype) return traits;
  }
  return {dtype, "undefined", 0};
}

}  // namespace

const char* NameOf(Dtype dtype) { return TraitsOf(dtype).name; }

int64_t SizeOf(Dtype dtype) { return TraitsOf(dtype).size; }

}  // namespace standin
