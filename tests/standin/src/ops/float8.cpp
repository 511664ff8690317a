// Each encoder searches the sorted list of its format's values. That is slow, and unlike the bit
// manipulation that it is there to check.
#include "ops/float8.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

namespace standin {
namespace {

constexpr uint8_t kSignBit = 0x80;

struct Point {
  double value;
  uint8_t code;
};

// The finite, non-negative values of a format, in ascending order.
using Grid = std::vector<Point>;

Grid IeeeGrid(int mantissa_bits, int bias, uint8_t largest_code) {
  const int steps = 1 << mantissa_bits;
  Grid grid;
  for (uint8_t code = 0; code <= largest_code; ++code) {
    const int exponent = code / steps;
    const int significand = code % steps + (exponent > 0 ? steps : 0);
    grid.push_back({std::ldexp(significand, std::max(exponent, 1) - bias - mantissa_bits), code});
  }
  return grid;
}

double HiFloat8Value(int code) {
  if (code == 0) return 0;
  if (code < 0x08) return std::ldexp(1, code - 23);
  if (code < 0x10) return code / 8.0;
  const int exponent_bits = code < 0x20 ? 1 : code < 0x40 ? 2 : code < 0x60 ? 3 : 4;
  const int steps = 1 << std::min(3, 5 - exponent_bits);
  // The exponent field is a sign, then the magnitude without its leading one.
  const int leading_one = 1 << (exponent_bits - 1);
  const int field = code / steps % (2 * leading_one);
  const int exponent = field < leading_one ? leading_one + field : -field;
  return std::ldexp(1 + static_cast<double>(code % steps) / steps, exponent);
}

Grid HiFloat8Grid() {
  constexpr uint8_t kInfinity = 0x6F;
  Grid grid;
  for (uint8_t code = 0; code < kSignBit; ++code) {
    if (code != kInfinity) grid.push_back({HiFloat8Value(code), code});
  }
  std::ranges::sort(grid, {}, &Point::value);
  return grid;
}

// Chooses between the two neighbours of `value`. `rounds_up` gets how far along the gap the
// magnitude lies, in [0, 1), and the lower code.
template <typename RoundsUp>
uint8_t EncodeMagnitude(const Grid& grid, float value, RoundsUp rounds_up) {
  const double magnitude = std::fabs(value);
  const auto above = std::ranges::upper_bound(grid, magnitude, {}, &Point::value);
  const Point& below = *std::prev(above);
  if (above == grid.end()) return below.code;
  const double fraction = (magnitude - below.value) / (above->value - below.value);
  return rounds_up(fraction, below.code) ? above->code : below.code;
}

uint8_t EncodeNearestEven(const Grid& grid, float value) {
  if (std::isnan(value)) return 0;
  const uint8_t code = EncodeMagnitude(grid, value, [](double fraction, uint8_t below) {
    return fraction > 0.5 || (fraction == 0.5 && below % 2 == 1);
  });
  return std::signbit(value) ? code | kSignBit : code;
}

template <typename RoundsUp>
uint8_t EncodeHiFloat8(float value, RoundsUp rounds_up) {
  static const Grid& grid = *new Grid(HiFloat8Grid());
  if (std::isnan(value) || std::fabs(value) < 0x1p-23f) return 0;
  const uint8_t code = EncodeMagnitude(grid, value, rounds_up);
  // There is no negative zero: that code is NaN.
  return value < 0 && code != 0 ? code | kSignBit : code;
}

}  // namespace

uint8_t EncodeE4M3(float value) {
  static const Grid& grid = *new Grid(IeeeGrid(3, 7, 0x7E));
  return EncodeNearestEven(grid, value);
}

uint8_t EncodeE5M2(float value) {
  static const Grid& grid = *new Grid(IeeeGrid(2, 15, 0x7B));
  return EncodeNearestEven(grid, value);
}

uint8_t EncodeHiFloat8Round(float value) {
  return EncodeHiFloat8(value, [](double fraction, uint8_t) { return fraction >= 0.5; });
}

// Outside [2^-3, 2^4), the low 14 bits of the input are the threshold for rounding up.
uint8_t EncodeHiFloat8Hybrid(float value) {
  if (std::fabs(value) >= 0x1p-3f && std::fabs(value) < 0x1p4f) return EncodeHiFloat8Round(value);
  const double threshold = (std::bit_cast<uint32_t>(value) & 0x3FFF) * 0x1p-14;
  return EncodeHiFloat8(value, [=](double fraction, uint8_t) { return fraction >= threshold; });
}

}  // namespace standin
