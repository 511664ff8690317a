// ArgMin and Div.
#include <limits>

#include "ops/aten.h"

namespace standin {
namespace {

void PlanArgMin(Plan& plan, const Tensor& x, int64_t dim, bool keep_dim, const Tensor& out) {
  Accept(plan, x, kArgMin);
  RequireDtype(out.dtype, Dtypes{kI32, kI64});
  RequirePublicFormat(x);
  RequirePublicFormat(out);
  dim = WrapDim(dim, x.Rank());
  REQUIRE(x.Rank() == 0 || x.shape[dim] > 0, kInvalidParameter, "the reduced dim has length 0");
  if (x.IsEmpty()) return;
  RequireShape(out, ReducedShape(x.shape, {dim}, keep_dim));
  const Dtype compared = kIntegers.Has(x.dtype) ? kI64 : x.dtype;
  // The 310P has int32 indices only, and does not check that they fit.
  const Dtype index = Plays(Arch::k310P) ? kI32 : out.dtype;
  InsertCast(plan, x.dtype, compared);
  InsertCast(plan, index, out.dtype);
  SetKernel(plan, CoreOf(kArgMin, compared),
            [=] { View(out).copy_(View(x).argmin(dim, keep_dim).to(ToAten(index))); });
}

at::Tensor FlushSubnormals(const at::Tensor& values) {
  return values.mul(0).where(values.abs().lt(std::numeric_limits<float>::min()), values);
}

at::Tensor Quotient(const at::Tensor& x, const at::Tensor& divisor, Dtype dtype) {
  if (!kFloats.Has(dtype)) return x.to(ToAten(dtype)).div(divisor.to(ToAten(dtype)));
  const at::Tensor a = x.to(ToAten(dtype)).to(at::kFloat);
  const at::Tensor b = divisor.to(ToAten(dtype)).to(at::kFloat);
  const at::Tensor quotient =
      Plays(Arch::k950) ? FlushSubnormals(FlushSubnormals(a).div(FlushSubnormals(b))) : a.div(b);
  return quotient.to(ToAten(dtype));
}

bool DividesWithoutCasts(Dtype x, Dtype divisor) {
  if (x == kBool && divisor == kBool) return true;
  if (x == kI32 && divisor == kI32) return Plays(Arch::k910B) || Plays(Arch::k950);
  return Plays(Arch::k910B) && kFloats.Has(x) && kFloats.Has(divisor);
}

void PlanDiv(Plan& plan, const Tensor& x, const Tensor& divisor, const Tensor& out) {
  Accept(plan, x, kRealDiv);
  for (const Tensor& tensor : {x, divisor, out}) {
    RequireDtype(tensor.dtype, kRealDiv.accepted);
    RequirePublicFormat(tensor);
  }
  RequireShape(out, BroadcastShape(x.shape, divisor.shape));
  // The inputs alone decide the precision: a wider output gets an already rounded quotient.
  const Dtype common = Promote(x.dtype, divisor.dtype);
  const Dtype computed = (kIntegers + kBool).Has(common) ? kF32 : common;
  RequireCastable(computed, out.dtype);
  if (out.IsEmpty()) return;
  if (!DividesWithoutCasts(x.dtype, divisor.dtype)) {
    InsertCast(plan, x.dtype, computed);
    InsertCast(plan, divisor.dtype, computed);
  }
  InsertCast(plan, computed, out.dtype);
  SetKernel(plan, CoreOf(kRealDiv, computed),
            [=] { View(out).copy_(Quotient(View(x), View(divisor), computed)); });
}

}  // namespace

ACLNN(aclnnArgMin, (const aclTensor* x, int64_t dim, bool keep_dim, const aclTensor* out),
      PlanArgMin(plan, plan.Read(x), dim, keep_dim, plan.Read(out)))

ACLNN(aclnnDiv, (const aclTensor* x, const aclTensor* divisor, const aclTensor* out),
      PlanDiv(plan, plan.Read(x), plan.Read(divisor), plan.Read(out)))

ACLNN(aclnnInplaceDiv, (const aclTensor* x, const aclTensor* divisor),
      PlanDiv(plan, plan.Read(x), plan.Read(divisor), plan.Read(x)))

}  // namespace standin
