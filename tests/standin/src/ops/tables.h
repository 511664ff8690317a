// Which dtypes each kernel accepts on each chip, and which of those run on the AI Core. The rest
// of the accepted ones run on the AI CPU. The paths name folders of CANN 9.2's ops-math and ops-nn.
#pragma once

#include "nnopbase/dtypes.h"

namespace standin {

struct ByChip {
  Dtypes on_910, on_310b, on_310p, on_910b, on_950;
};

struct Kernel {
  ByChip accepted;
  ByChip ai_core;
};

constexpr ByChip Everywhere(Dtypes all) { return {all, all, all, all, all}; }

constexpr ByChip From910B(Dtypes all, Dtypes added, Dtypes added_on_950 = {}) {
  return {all, all, all, all + added, all + added + added_on_950};
}

inline constexpr Dtypes kReal = kBase + kIntegers + kBool;
inline constexpr Dtypes kNumbers = kReal + kF64 + kComplex;
inline constexpr ByChip kArithmetic = From910B(kNumbers, {kBF16});
inline constexpr ByChip kAnyCopy = Everywhere(kNumbers + kBF16 + kWideUnsigned + kFloat8 + kE8M0);

// conversion/broadcast_to
inline constexpr Kernel kBroadcastTo{
    kAnyCopy, From910B(kBase + kBytes + Dtypes{kBool, kI32, kU32, kI64}, {kBF16}, kFloat8)};

// math/arg_min. Integers reach the kernel as int64.
inline constexpr Dtypes kOrdered = kBase + kIntegers + kF64;
inline constexpr Kernel kArgMin{
    {kOrdered, kOrdered + kBF16, kOrdered, kOrdered + kBF16, kOrdered + kBF16},
    {kBase + kI64, kBase + kI64, kBase, kFloats + kI64, kFloats + kI64}};

// conversion/split_v
inline constexpr Kernel kSplitV{From910B(kNumbers + kBF16, {}, kWideUnsigned),
                                From910B(kBase + kBytes + kI64, {kBF16}, kReal + kWideUnsigned)};

// math/div and activation/sigmoid
inline constexpr Kernel kRealDiv{kArithmetic, From910B(kReal, {kBF16})};
inline constexpr Kernel kSigmoid = kRealDiv;

// norm/rms_norm and norm/rms_norm_grad, which have no AI CPU kernel.
inline constexpr ByChip kNormalised{kBase, {}, kBase, kFloats, kFloats};
inline constexpr Kernel kRmsNorm{kNormalised, kNormalised};

// math/tile
inline constexpr Dtypes kTiled = kNumbers + Dtypes{kBF16, kU32, kU64};
inline constexpr Dtypes kTiledOn910 = kFloats + Dtypes{kBool, kI32, kI64};
inline constexpr Dtypes kTiledOn310P = kReal + kBF16 + kWideUnsigned;
inline constexpr Kernel kTile{
    {kTiled, kTiled, kTiled + kU16, kTiled + kU16, kTiled + kU16 + kFloat8},
    {kTiledOn910, kTiledOn910, kTiledOn310P, kTiledOn310P + kC64, kTiledOn310P + kC64 + kFloat8}};

// math/cast. A pair without float32, int32 or int64 is assumed to run on the AI Core when both of
// its halves through float32 would.
inline constexpr ByChip kCastable = From910B(kNumbers + kWideUnsigned, {kBF16}, kFloat8);
inline constexpr Dtypes kCastInOn910 = kBase + kBytes + Dtypes{kBool, kI32};
inline constexpr Dtypes kCastOutOn910 = kBase + Dtypes{kBool, kI32};
inline constexpr ByChip kAiCoreCastToFloat32{
    kCastInOn910, kCastInOn910, kCastInOn910 + kI16, kReal + kBF16,
    kReal + kFloat8 + Dtypes{kBF16, kU16, kU32, kF64, kC64}};
inline constexpr ByChip kAiCoreCastFromFloat32{kCastOutOn910, kCastOutOn910,
                                               kCastOutOn910 + Dtypes{kI8, kI16}, kReal + kBF16,
                                               kReal + kFloat8 + Dtypes{kBF16, kC64}};
inline constexpr Dtypes kAiCoreCastFromInt32{kU8, kI64};
inline constexpr Dtypes kAiCoreCastToInt64{kU8};

// The op_api folder of each op. Where only the 910B's list is known, the 950 is given the same.
inline constexpr Dtypes kComparable = kBase + kBytes + Dtypes{kI32, kI64};
inline constexpr Kernel kBitwise{Everywhere(kIntegers + kWideUnsigned + kBool),
                                 From910B({kI16, kU16, kI32}, {kI64})};
inline constexpr Kernel kRightShift{Everywhere(kIntegers), From910B({}, {}, kIntegers)};
inline constexpr Kernel kFloorDiv{kArithmetic, From910B(kBase + kBytes + kI32, {kBF16, kI64})};
inline constexpr Kernel kFloorDivOfCann8{kArithmetic, From910B(kBase + kBytes + kI32, {kBF16})};
inline constexpr Kernel kAddSubMul{kArithmetic, From910B(kComparable + kBool, {kBF16, kC64})};
inline constexpr Kernel kCompare{kArithmetic, From910B(kComparable, {kBF16})};
inline constexpr Kernel kSelect = kCompare;
inline constexpr Kernel kClip{kArithmetic, From910B(kBase + Dtypes{kI32, kI64}, {kBF16})};
inline constexpr Kernel kAbs{kArithmetic, From910B(kBase + kI32, {kBF16, kI64})};
inline constexpr Kernel kReduceMax{kArithmetic,
                                   From910B(kBase + Dtypes{kU8, kI32}, {kBF16, kI8, kI64})};
inline constexpr Kernel kCumsum{kArithmetic, From910B(kBase + kI32, {kBF16})};

// Assumed, not read from CANN: ops that only move or make data, logic, and the remaining
// arithmetic run on the AI Core for the everyday dtypes.
inline constexpr Kernel kMove{Everywhere(kNumbers + kBF16 + kWideUnsigned),
                              From910B(kComparable + kBool, {kBF16})};
inline constexpr Kernel kLogical{kArithmetic, kMove.ai_core};
inline constexpr Kernel kOtherArithmetic = kClip;

}  // namespace standin
