// Where kinds of core differ in how they like memory to be written. No result depends on this.
#pragma once

#include "simd.h"

namespace cann_cpu {

// Cores that run the widest module copy or fill a long run faster in order than in strands, as
// measured on Zen 4.
constexpr bool kPrefersOneStream = kVectorBytes == kCacheLine;

// Xeons of the Skylake family, the ones with AVX-512 but no VBMI, gain from prefetches that slow
// other cores, and lose by writing past the cache.
#if defined(__x86_64__) && !defined(__AVX512VBMI__)
inline bool detect_skylake_xeon() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx512f") && !__builtin_cpu_supports("avx512vbmi");
}
inline const bool is_skylake_xeon = detect_skylake_xeon();
#else
constexpr bool detect_skylake_xeon() { return false; }
constexpr bool is_skylake_xeon = false;
#endif

#if defined(__x86_64__)
// Asks again, since Clang reads the flag as false where it initialises another global.
inline bool streaming_pays() { return !detect_skylake_xeon(); }
#else
// Arm cores notice by themselves that whole lines are being written.
inline bool streaming_pays() { return false; }
#endif

}  // namespace cann_cpu
