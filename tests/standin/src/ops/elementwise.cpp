// The elementwise functions behind ordinary torch ops. To add one, add a line at the end.
#include <ATen/ScalarOps.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "ops/aten.h"

namespace standin {
namespace {

using Values = const std::vector<at::Tensor>&;
using Formula = std::function<at::Tensor(Values)>;

// How the dtype of the result follows from the operands' common dtype.
enum Result { kCommon, kPredicate, kFloating };

// A scalar raises the dtype only if it is of a higher category.
Dtype PromoteWithScalar(Dtype dtype, const Scalar& scalar) {
  if (std::holds_alternative<std::complex<double>>(scalar)) return Promote(dtype, kC64);
  const bool is_integral = (kIntegers + kWideUnsigned + kBool).Has(dtype);
  if (std::holds_alternative<double>(scalar) && is_integral) return kF32;
  return std::holds_alternative<int64_t>(scalar) && dtype == kBool ? kI64 : dtype;
}

// Before the 950, these take an integer scalar for what torch_npu makes it: an int64.
bool WidensToScalar(std::string_view function) {
  const auto is_called = [&](std::string_view name) { return function.ends_with(name); };
  return !Plays(Arch::k950) &&
         std::ranges::any_of(std::array{"FloorDivides", "BitwiseAndScalar", "LtScalar", "LeScalar",
                                        "GtScalar", "GeScalar"},
                             is_called);
}

// That of the kernel as the chip and the release have it.
Core CoreOfElementwise(const Kernel& kernel, Dtype dtype) {
  // Bitwise ops on bool are the logical ones.
  if (&kernel == &kBitwise && dtype == kBool) return CoreOf(kLogical, dtype);
  return CoreOf(&kernel == &kFloorDiv && PlaysCann8() ? kFloorDivOfCann8 : kernel, dtype);
}

at::Tensor Load(const Operand& operand, Dtype dtype) {
  if (const auto* tensor = std::get_if<Tensor>(&operand)) return View(*tensor).to(ToAten(dtype));
  return at::native::wrapped_scalar_tensor(ToAten(std::get<Scalar>(operand)));
}

// The first operand is a tensor. A mask takes part in broadcasting but not in type promotion, and
// reaches the formula as its last value.
void PlanElementwise(Plan& plan, const Kernel& kernel, Result result,
                     const std::vector<Operand>& operands, const Tensor& out, Formula formula,
                     const std::optional<Tensor>& mask = {}) {
  Accept(plan, std::get<Tensor>(operands[0]), kernel);
  Dtype common = plan.dtype;
  Shape shape = mask ? mask->shape : Shape{};
  for (const Operand& operand : operands) {
    if (const auto* tensor = std::get_if<Tensor>(&operand)) {
      RequireDtype(tensor->dtype, kernel.accepted);
      common = Promote(common, tensor->dtype);
      shape = BroadcastShape(shape, tensor->shape);
    } else {
      common = PromoteWithScalar(common, std::get<Scalar>(operand));
      if (kIntegers.Has(common) && WidensToScalar(plan.function)) common = kI64;
    }
  }
  if (result == kFloating) common = PromoteWithScalar(common, 1.0);
  if (mask) RequireDtype(mask->dtype, Dtypes{kBool, kU8});
  RequireShape(out, shape);
  if (out.IsEmpty()) return;
  for (const Operand& operand : operands) {
    if (const auto* tensor = std::get_if<Tensor>(&operand)) InsertCast(plan, tensor->dtype, common);
  }
  InsertCast(plan, result == kPredicate ? kBool : common, out.dtype);
  SetKernel(plan, CoreOfElementwise(kernel, common), [=] {
    std::vector<at::Tensor> values;
    for (const Operand& operand : operands) values.push_back(Load(operand, common));
    if (mask) values.push_back(Load(*mask, kBool));
    View(out).copy_(formula(values));
  });
}

Formula AddScaled(const Scalar& alpha) {
  return [=](Values v) { return v[0].add(v[1], ToAten(alpha)); };
}

Formula SubtractScaled(const Scalar& alpha) {
  return [=](Values v) { return v[0].sub(v[1], ToAten(alpha)); };
}

Formula SubtractFrom(const Scalar& alpha) {
  return [=](Values v) { return v[1].sub(v[0], ToAten(alpha)); };
}

Formula DivideRounded(int mode) {
  REQUIRE(mode == 1 || mode == 2, kInvalidParameter, "only trunc (1) and floor (2) are modelled");
  return [=](Values v) { return v[0].div(v[1], mode == 1 ? "trunc" : "floor"); };
}

// Either bound may be null.
template <typename Bound>
void PlanClamp(Plan& plan, const Tensor& x, const Bound* low, const Bound* high,
               const Tensor& out) {
  REQUIRE(low != nullptr || high != nullptr, kNullParameter, "both bounds are null");
  std::vector<Operand> operands{x};
  if (low != nullptr) operands.push_back(plan.Read(low));
  if (high != nullptr) operands.push_back(plan.Read(high));
  PlanElementwise(plan, kClip, kCommon, operands, out, [=](Values v) {
    const at::Tensor raised = low != nullptr ? v[0].clamp_min(v[1]) : v[0];
    return high != nullptr ? raised.clamp_max(v.back()) : raised;
  });
}

using T = const aclTensor*;
using S = const aclScalar*;

}  // namespace

// `formula` is an expression of v[0], v[1] and so on. `Other` is T for a tensor, S for a scalar.
// As function pointers, all formulas share one instantiation of std::function.
#define FORMULA(formula) +[](Values v) -> at::Tensor { return formula; }

#define UNARY(name, kernel, result, formula)                                                     \
  ACLNN(aclnn##name, (T x, T out),                                                               \
        PlanElementwise(plan, kernel, result, {plan.Read(x)}, plan.Read(out), FORMULA(formula))) \
  ACLNN(aclnnInplace##name, (T x),                                                               \
        PlanElementwise(plan, kernel, result, {plan.Read(x)}, plan.Read(x), FORMULA(formula)))

#define PLAN_BINARY(kernel, result, out, formula) \
  PlanElementwise(plan, kernel, result, {plan.Read(x), plan.Read(y)}, plan.Read(out), formula)

#define BINARY(name, Other, kernel, result, formula)                                            \
  ACLNN(aclnn##name, (T x, Other y, T out), PLAN_BINARY(kernel, result, out, FORMULA(formula))) \
  ACLNN(aclnnInplace##name, (T x, Other y), PLAN_BINARY(kernel, result, x, FORMULA(formula)))

#define BINARY_PAIR(with_tensor, with_scalar, kernel, result, method) \
  BINARY(with_tensor, T, kernel, result, v[0].method(v[1]))           \
  BINARY(with_scalar, S, kernel, result, v[0].method(v[1]))

// For a function with a third parameter, from which `formula` builds the Formula.
#define BINARY_WITH(name, Other, parameter, kernel, formula)                                       \
  ACLNN(aclnn##name, (T x, Other y, parameter, T out), PLAN_BINARY(kernel, kCommon, out, formula)) \
  ACLNN(aclnnInplace##name, (T x, Other y, parameter), PLAN_BINARY(kernel, kCommon, x, formula))

#define MASKED_FILL(name, Value)                                                                \
  ACLNN(name, (T x, T mask, Value value),                                                       \
        PlanElementwise(plan, kSelect, kCommon, {plan.Read(x), plan.Read(value)}, plan.Read(x), \
                        FORMULA(v[0].masked_fill(v[2], v[1])), plan.Read(mask)))

MASKED_FILL(aclnnInplaceMaskedFillScalar, S)
MASKED_FILL(aclnnInplaceMaskedFillTensor, T)

ACLNN(aclnnSWhere, (T mask, T x, T y, T out),
      PlanElementwise(plan, kSelect, kCommon, {plan.Read(x), plan.Read(y)}, plan.Read(out),
                      FORMULA(v[0].where(v[2], v[1])), plan.Read(mask)))
ACLNN(aclnnClamp, (T x, S low, S high, T out),
      PlanClamp(plan, plan.Read(x), low, high, plan.Read(out)))
ACLNN(aclnnClampTensor, (T x, T low, T high, T out),
      PlanClamp(plan, plan.Read(x), low, high, plan.Read(out)))

BINARY_WITH(Add, T, S alpha, kAddSubMul, AddScaled(plan.Read(alpha)))
BINARY_WITH(Adds, S, S alpha, kAddSubMul, AddScaled(plan.Read(alpha)))
BINARY_WITH(Sub, T, S alpha, kAddSubMul, SubtractScaled(plan.Read(alpha)))
BINARY_WITH(Subs, S, S alpha, kAddSubMul, SubtractScaled(plan.Read(alpha)))
BINARY_WITH(Rsub, T, S alpha, kAddSubMul, SubtractFrom(plan.Read(alpha)))
BINARY_WITH(Rsubs, S, S alpha, kAddSubMul, SubtractFrom(plan.Read(alpha)))
BINARY_WITH(DivMod, T, int mode, kFloorDiv, DivideRounded(mode))
BINARY_WITH(DivMods, S, int mode, kFloorDiv, DivideRounded(mode))

BINARY_PAIR(Mul, Muls, kAddSubMul, kCommon, mul)
BINARY_PAIR(FloorDivide, FloorDivides, kFloorDiv, kCommon, floor_divide)
BINARY_PAIR(RemainderTensorTensor, RemainderTensorScalar, kOtherArithmetic, kCommon, remainder)
BINARY_PAIR(BitwiseAndTensor, BitwiseAndScalar, kBitwise, kCommon, bitwise_and)
BINARY_PAIR(BitwiseOrTensor, BitwiseOrScalar, kBitwise, kCommon, bitwise_or)
BINARY_PAIR(BitwiseXorTensor, BitwiseXorScalar, kBitwise, kCommon, bitwise_xor)
BINARY_PAIR(ClampMinTensor, ClampMin, kClip, kCommon, clamp_min)
BINARY_PAIR(ClampMaxTensor, ClampMax, kClip, kCommon, clamp_max)
BINARY_PAIR(EqTensor, EqScalar, kCompare, kPredicate, eq)
BINARY_PAIR(NeTensor, NeScalar, kCompare, kPredicate, ne)
BINARY_PAIR(LtTensor, LtScalar, kCompare, kPredicate, lt)
BINARY_PAIR(LeTensor, LeScalar, kCompare, kPredicate, le)
BINARY_PAIR(GtTensor, GtScalar, kCompare, kPredicate, gt)
BINARY_PAIR(GeTensor, GeScalar, kCompare, kPredicate, ge)

BINARY(Divs, S, kRealDiv, kFloating, v[0].div(v[1]))
BINARY(Maximum, T, kClip, kCommon, v[0].maximum(v[1]))
BINARY(Minimum, T, kClip, kCommon, v[0].minimum(v[1]))
BINARY(LogicalAnd, T, kLogical, kPredicate, v[0].logical_and(v[1]))
BINARY(LogicalOr, T, kLogical, kPredicate, v[0].logical_or(v[1]))
BINARY(LogicalXor, T, kLogical, kPredicate, v[0].logical_xor(v[1]))
BINARY(SigmoidBackward, T, kSigmoid, kCommon, v[0].mul(v[1].neg().add(1)).mul(v[1]))
BINARY(RightShift, T, kRightShift, kCommon, v[0].bitwise_right_shift(v[1]))

UNARY(Abs, kAbs, kCommon, v[0].abs())
UNARY(Neg, kOtherArithmetic, kCommon, v[0].neg())
UNARY(Reciprocal, kOtherArithmetic, kFloating, v[0].reciprocal())
UNARY(IsFinite, kOtherArithmetic, kPredicate, v[0].isfinite())
UNARY(BitwiseNot, kBitwise, kCommon, v[0].bitwise_not())
UNARY(LogicalNot, kLogical, kPredicate, v[0].logical_not())

}  // namespace standin
