// Vectors of the instruction set's native width, as GCC and Clang vector extensions. Intrinsics
// cover the few steps that the extensions lack or that compilers lower badly.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__x86_64__)
// GCC 12 warns about its own AVX-512 intrinsics (bug 105593).
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#else
#error "torch_cann_ops builds on x86-64 and aarch64"
#endif

#define CANN_INLINE inline __attribute__((always_inline))
// A function of its own keeps its registers to itself, and its name in profiles and disassembly.
#define CANN_HOT_LOOP __attribute__((noinline))
#define CANN_INLINE_LAMBDA __attribute__((always_inline))

namespace cann_cpu {

#if defined(__AVX512VBMI__)
constexpr int kVectorBytes = 64;
#define CANN_X86(name) _mm512_##name
using X86Integers = __m512i;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#define CANN_X86(name) _mm256_##name
using X86Integers = __m256i;
#else
constexpr int kVectorBytes = 16;
#if defined(__x86_64__)
#define CANN_X86(name) _mm_##name
using X86Integers = __m128i;
#endif
#endif
constexpr int kCacheLine = 64;
constexpr int64_t kPage = 4 << 10, kHugePage = 2 << 20;

// Passes a number to a generic lambda as part of its type.
template <int kValue>
using Constant = std::integral_constant<int, kValue>;

template <class T, int kBytes>
struct VecOf {
  typedef T type __attribute__((vector_size(kBytes)));
};
template <class T, int kBytes = kVectorBytes>
using Vec = typename VecOf<T, kBytes>::type;
template <class T>
using HalfVec = Vec<T, kVectorBytes / 2>;
// For argmin and copies. Wider vectors gain little on long rows, which wait for memory, and
// lose on short rows, where each access straddles two cache lines.
constexpr int kShortVectorBytes = kVectorBytes < 32 ? kVectorBytes : 32;
template <class T>
using ShortVec = Vec<T, kShortVectorBytes>;
template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);
template <class V>
using Lane = std::decay_t<decltype(std::declval<V>()[0])>;

using I8 = Vec<int8_t>;
using U8 = Vec<uint8_t>;
using I16 = Vec<int16_t>;
using U16 = Vec<uint16_t>;
using I32 = Vec<int32_t>;
using U32 = Vec<uint32_t>;
using F32 = Vec<float>;
using F64 = Vec<double>;

// All access to tensors goes through these two, which need no alignment.
template <class T>
CANN_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
CANN_INLINE void store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

namespace detail {

template <class V, class T, size_t... kLane>
CANN_INLINE V splat(T value, std::index_sequence<kLane...>) {
  return V{(void(kLane), value)...};
}

template <class V, size_t... kLane>
CANN_INLINE V iota(std::index_sequence<kLane...>) {
  return V{Lane<V>(kLane)...};
}

template <class Pattern, class V, size_t... kLane>
CANN_INLINE V shuffle(V a, V b, std::index_sequence<kLane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Pattern::source(kLane, sizeof...(kLane))...);
#else
  using Mask = decltype(a < b);
  return __builtin_shuffle(a, b, Mask{Pattern::source(kLane, sizeof...(kLane))...});
#endif
}

template <class V>
using EachLane = std::make_index_sequence<sizeof(V) / sizeof(Lane<V>)>;

}  // namespace detail

template <class V>
CANN_INLINE V splat(Lane<V> value) {
  return detail::splat<V>(value, detail::EachLane<V>{});
}

// 0, 1, 2...
template <class V>
CANN_INLINE V iota() {
  return detail::iota<V>(detail::EachLane<V>{});
}

// Lane i of the result is lane Pattern::source(i, lanes) of a followed by b.
template <class Pattern, class V>
CANN_INLINE V shuffle(V a, V b) {
  return detail::shuffle<Pattern>(a, b, detail::EachLane<V>{});
}

template <int kHalf>
struct Interleave {
  static constexpr int source(int i, int lanes) { return (kHalf * lanes + i) / 2 + i % 2 * lanes; }
};

template <int kParity>
struct EveryOther {
  static constexpr int source(int i, int) { return 2 * i + kParity; }
};

// One vector's even lanes and then its odd ones; and back again.
struct Unzip {
  static constexpr int source(int i, int lanes) { return 2 * i % lanes + 2 * i / lanes; }
};
struct Zip {
  static constexpr int source(int i, int lanes) { return (i + i % 2 * (lanes - 1)) / 2; }
};

template <int kDistance>
struct Butterfly {
  static constexpr int source(int i, int) { return i ^ kDistance; }
};

template <class V>
CANN_INLINE V vmin(V a, V b) {
  return a < b ? a : b;
}

template <class V>
CANN_INLINE V vmax(V a, V b) {
  return a > b ? a : b;
}

template <class V>
CANN_INLINE V vabs(V a) {
  return a < 0 ? -a : a;
}

// Negates the lanes in which `sign` is negative. `magnitude` is 0 wherever `sign` is.
template <class V>
CANN_INLINE V with_sign_of(V magnitude, V sign) {
  static_assert(sizeof(V) == kShortVectorBytes);
#if defined(__AVX2__)
  if constexpr (sizeof(Lane<V>) == 2)
    return V(_mm256_sign_epi16(__m256i(magnitude), __m256i(sign)));
  if constexpr (sizeof(Lane<V>) == 4)
    return V(_mm256_sign_epi32(__m256i(magnitude), __m256i(sign)));
#endif
  const V negative = V(sign < 0);
  return (magnitude ^ negative) - negative;
}

// The smallest lane, in every lane.
template <class V, int kBytes = sizeof(V) / 2>
CANN_INLINE V min_of_lanes(V v) {
  if constexpr (kBytes < sizeof(Lane<V>)) {
    return v;
  } else {
    using Words = Vec<uint32_t, sizeof(V)>;
    V partner;
    if constexpr (kBytes >= 4) {
      partner = V(shuffle<Butterfly<kBytes / 4>>(Words(v), Words(v)));
    } else {
      // A rotation, because SSE2 has no byte shuffle.
      using Pairs = std::conditional_t<kBytes == 2, Words, Vec<uint16_t, sizeof(V)>>;
      partner = V(Pairs(v) << (8 * kBytes) | Pairs(v) >> (8 * kBytes));
    }
    return min_of_lanes<V, kBytes / 2>(vmin(v, partner));
  }
}

// The first lane in which a comparison held, or -1.
template <class Mask>
CANN_INLINE int first_true(Mask mask) {
  static_assert(sizeof(Mask) == kShortVectorBytes);
#if defined(__AVX2__)
  constexpr int kBitsPerByte = 1;
  const uint64_t bits = uint32_t(_mm256_movemask_epi8(__m256i(mask)));
#elif defined(__x86_64__)
  constexpr int kBitsPerByte = 1;
  const uint64_t bits = uint32_t(_mm_movemask_epi8(__m128i(mask)));
#else
  constexpr int kBitsPerByte = 4;
  const uint64_t bits = uint64_t(vshrn_n_u16(uint16x8_t(mask), 4));
#endif
  return bits ? int(__builtin_ctzll(bits) / (kBitsPerByte * sizeof(Lane<Mask>))) : -1;
}

// Narrows with saturation. x86 does so in each 16 bytes apart, which leaves wider vectors out of
// order: do all the arithmetic on bytes first, and then call in_order once.
CANN_INLINE I8 pack(I16 first, I16 second) {
#if defined(__x86_64__)
  return I8(CANN_X86(packs_epi16)(X86Integers(first), X86Integers(second)));
#else
  return I8(vqmovn_high_s16(vqmovn_s16(int16x8_t(first)), int16x8_t(second)));
#endif
}

CANN_INLINE I8 in_order(I8 packed) {
  using Words = Vec<uint64_t>;
  return I8(shuffle<Unzip>(Words(packed), Words(packed)));
}

// Undoes in_order. As with pack, once is enough for all the bytes that are made from these.
CANN_INLINE U8 ready_to_unpack(U8 bytes) {
  using Words = Vec<uint64_t>;
  return U8(shuffle<Zip>(Words(bytes), Words(bytes)));
}

// The first (kHalf 0) or second (kHalf 1) half of the pairs of bytes.
template <int kHalf>
CANN_INLINE U16 unpack(U8 low, U8 high) {
#if defined(__x86_64__)
  const X86Integers a = X86Integers(low), b = X86Integers(high);
  return U16(kHalf ? CANN_X86(unpackhi_epi8)(a, b) : CANN_X86(unpacklo_epi8)(a, b));
#else
  return U16(shuffle<Interleave<kHalf>>(low, high));
#endif
}

// Narrows lanes that fit.
CANN_INLINE HalfVec<int16_t> narrow(I32 v) {
#if defined(__AVX512VBMI__)
  return HalfVec<int16_t>(_mm512_cvtepi32_epi16(__m512i(v)));
#elif defined(__AVX2__)
  return HalfVec<int16_t>(
      _mm_packs_epi32(_mm256_castsi256_si128(__m256i(v)), _mm256_extracti128_si256(__m256i(v), 1)));
#elif defined(__x86_64__)
  return HalfVec<int16_t>(_mm_cvtsi128_si64(_mm_packs_epi32(__m128i(v), __m128i(v))));
#else
  return HalfVec<int16_t>(vmovn_s32(int32x4_t(v)));
#endif
}

CANN_INLINE U32 widen(HalfVec<uint16_t> v) {
#if defined(__AVX2__)
  return U32(CANN_X86(cvtepu16_epi32)(HalfVec<long long>(v)));
#elif defined(__x86_64__)
  return U32(_mm_unpacklo_epi16(_mm_cvtsi64_si128(int64_t(v)), _mm_setzero_si128()));
#else
  return U32(vmovl_u16(uint16x4_t(v)));
#endif
}

CANN_INLINE U16 widen(HalfVec<uint8_t> v) {
#if defined(__AVX2__)
  return U16(CANN_X86(cvtepu8_epi16)(HalfVec<long long>(v)));
#elif defined(__x86_64__)
  return U16(_mm_unpacklo_epi8(_mm_cvtsi64_si128(int64_t(v)), _mm_setzero_si128()));
#else
  return U16(vmovl_u8(uint8x8_t(v)));
#endif
}

// The even (kParity 0) or odd (kParity 1) lanes of a followed by b.
template <int kParity>
CANN_INLINE F32 every_other(F32 a, F32 b) {
#if defined(__AVX2__) && !defined(__AVX512VBMI__)
  const __m256 within_halves = _mm256_shuffle_ps(a, b, kParity ? 0xDD : 0x88);
  return F32(in_order(I8(within_halves)));
#else
  return shuffle<EveryOther<kParity>>(a, b);
#endif
}

// Alternates the lower (kHalf 0) or upper (kHalf 1) 16 bits of the lanes of `even` and of `odd`.
template <int kHalf>
CANN_INLINE U16 zip_halves(F32 even, F32 odd) {
#if defined(__aarch64__)
  const uint16x8_t a = uint16x8_t(even), b = uint16x8_t(odd);
  return U16(kHalf ? vtrn2q_u16(a, b) : vtrn1q_u16(a, b));
#else
  const U32 a = kHalf ? U32(even) >> 16 : U32(even), b = kHalf ? U32(odd) : U32(odd) << 16;
#if defined(__AVX512VBMI__)
  return U16(_mm512_mask_blend_epi16(0xAAAAAAAA, __m512i(a), __m512i(b)));
#elif defined(__AVX2__)
  return U16(_mm256_blend_epi16(__m256i(a), __m256i(b), 0xAA));
#else
  return U16((a & 0xFFFF) | (b & 0xFFFF0000));
#endif
#endif
}

}  // namespace cann_cpu
