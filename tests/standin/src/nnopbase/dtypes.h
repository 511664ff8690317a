// aclDataType, and sets of them.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace standin {

enum Dtype : int32_t {
  kUndefined = -1,
  kF32 = 0,
  kF16 = 1,
  kI8 = 2,
  kI32 = 3,
  kU8 = 4,
  kI16 = 6,
  kU16 = 7,
  kU32 = 8,
  kI64 = 9,
  kU64 = 10,
  kF64 = 11,
  kBool = 12,
  kC64 = 16,
  kC128 = 17,
  kBF16 = 27,
  kC32 = 33,
  kHiF8 = 34,
  kE5M2 = 35,
  kE4M3 = 36,
  kE8M0 = 37,
};

// PyTorch's name for the dtype, or "undefined".
const char* NameOf(Dtype dtype);
int64_t SizeOf(Dtype dtype);

class Dtypes {
 public:
  constexpr Dtypes(std::initializer_list<Dtype> members = {}) {
    for (const Dtype dtype : members) bits_ |= uint64_t{1} << dtype;
  }

  constexpr bool Has(Dtype dtype) const { return dtype >= 0 && dtype < 64 && (bits_ >> dtype & 1); }

  constexpr Dtypes operator+(Dtypes other) const {
    other.bits_ |= bits_;
    return other;
  }

  constexpr Dtypes operator+(Dtype dtype) const { return *this + Dtypes{dtype}; }

 private:
  uint64_t bits_ = 0;
};

inline constexpr Dtypes kBase{kF32, kF16};
inline constexpr Dtypes kFloats = kBase + kBF16;
inline constexpr Dtypes kBytes{kI8, kU8};
inline constexpr Dtypes kIntegers = kBytes + Dtypes{kI16, kI32, kI64};
inline constexpr Dtypes kWideUnsigned{kU16, kU32, kU64};
inline constexpr Dtypes kComplex{kC64, kC128};
inline constexpr Dtypes kFloat8{kE5M2, kE4M3, kHiF8};

}  // namespace standin
