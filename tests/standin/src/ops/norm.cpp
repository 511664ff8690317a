// RmsNorm and its gradient, which are in libopapi_nn.so.
#include <numeric>

#include "ops/aten.h"

namespace standin {
namespace {

constexpr int64_t kBlockBytes = 32;

// The `count` dims from `first` on.
Shape Dims(int64_t first, int64_t count) {
  Shape dims(count);
  std::iota(dims.begin(), dims.end(), first);
  return dims;
}

at::Tensor Wide(const Tensor& tensor) { return View(tensor).to(at::kFloat); }

// Checks what both directions share, and returns the normalised dims.
Shape CheckNorm(Plan& plan, const Tensor& x, const Tensor& gamma, const Tensor& rstd,
                const Tensor& like_x) {
  Accept(plan, x, kRmsNorm);
  const bool takes_mixed = Plays(Arch::k910B) || Plays(Arch::k950);
  RequireDtype(gamma.dtype, takes_mixed ? Dtypes{x.dtype, kF32} : Dtypes{x.dtype});
  RequireDtype(rstd.dtype, Dtypes{kF32});
  RequireDtype(like_x.dtype, Dtypes{x.dtype});
  const int64_t leading = x.Rank() - gamma.Rank();
  REQUIRE(gamma.Rank() >= 1 && leading >= 0, kTilingFailed, "gamma has no dims, or more than x");
  RequireShape(gamma, Shape(x.shape.begin() + leading, x.shape.end()));
  RequireShape(like_x, x.shape);
  const Shape dims = Dims(leading, gamma.Rank());
  RequireShape(rstd, ReducedShape(x.shape, dims, /*keep_dims=*/true));
  REQUIRE(!Plays(Arch::k310P) || x.shape.back() * SizeOf(x.dtype) >= kBlockBytes, kTilingFailed,
          "the last dim is shorter than 32 bytes");
  return dims;
}

void PlanRmsNorm(Plan& plan, const Tensor& x, const Tensor& gamma, double epsilon, const Tensor& y,
                 const Tensor& rstd) {
  const Shape dims = CheckNorm(plan, x, gamma, rstd, y);
  if (x.IsEmpty()) return;
  SetKernel(plan, Core::kAiCore, [=] {
    View(rstd).copy_(Wide(x).square().mean(dims, /*keepdim=*/true).add(epsilon).rsqrt());
    View(y).copy_(Wide(x).mul(View(rstd)).mul(Wide(gamma)));
  });
}

void PlanRmsNormGrad(Plan& plan, const Tensor& dy, const Tensor& x, const Tensor& rstd,
                     const Tensor& gamma, const Tensor& dx, const Tensor& dgamma) {
  const Shape dims = CheckNorm(plan, x, gamma, rstd, dx);
  CheckNorm(plan, x, gamma, rstd, dy);
  RequireDtype(dgamma.dtype, Dtypes{kF32});
  RequireShape(dgamma, gamma.shape);
  if (x.IsEmpty()) return;
  SetKernel(plan, Core::kAiCore, [=] {
    const at::Tensor normalised = Wide(x).mul(View(rstd));
    const at::Tensor weighted = Wide(dy).mul(Wide(gamma));
    const at::Tensor along = weighted.mul(normalised).mean(dims, /*keepdim=*/true);
    View(dx).copy_(weighted.sub(normalised.mul(along)).mul(View(rstd)));
    View(dgamma).copy_(Wide(dy).mul(normalised).sum_to_size(gamma.shape));
  });
}

using T = const aclTensor*;

}  // namespace

ACLNN(aclnnRmsNorm, (T x, T gamma, double epsilon, T y, T rstd),
      PlanRmsNorm(plan, plan.Read(x), plan.Read(gamma), epsilon, plan.Read(y), plan.Read(rstd)))

ACLNN(aclnnRmsNormGrad, (T dy, T x, T rstd, T gamma, T dx, T dgamma),
      PlanRmsNormGrad(plan, plan.Read(dy), plan.Read(x), plan.Read(rstd), plan.Read(gamma),
                      plan.Read(dx), plan.Read(dgamma)))

}  // namespace standin
