// The saturating 8-bit casts of the Ascend 950. NaN becomes 0x00 in every format.
#pragma once

#include <cstdint>

namespace standin {

uint8_t EncodeE4M3(float value);
uint8_t EncodeE5M2(float value);
uint8_t EncodeHiFloat8Round(float value);
uint8_t EncodeHiFloat8Hybrid(float value);

}  // namespace standin
