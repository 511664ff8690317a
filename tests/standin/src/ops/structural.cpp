// The fills, reductions and gathers behind ordinary torch ops.
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

#include "ops/aten.h"

namespace standin {
namespace {

// Plans `out = formula()`, computed in the dtype of `out`. ATen works out the shape, so a wrong
// `out` is reported when the stream is waited for.
void PlanResult(Plan& plan, const Kernel& kernel, const Tensor& x, const Tensor& out,
                std::function<at::Tensor()> formula) {
  Accept(plan, x, kernel);
  RequireDtype(out.dtype, kernel.accepted);
  if (out.IsEmpty()) return;
  InsertCast(plan, x.dtype, out.dtype);
  SetKernel(plan, CoreOf(kernel, out.dtype), [=] {
    const at::Tensor result = formula();
    RequireShape(out, result.sizes().vec());
    View(out).copy_(result);
  });
}

void PlanFill(Plan& plan, const Tensor& out, const Operand& value) {
  Accept(plan, out, kMove);
  if (out.IsEmpty()) return;
  SetKernel(plan, CoreOf(kMove, out.dtype), [=] {
    const auto* tensor = std::get_if<Tensor>(&value);
    View(out).fill_(tensor != nullptr ? View(*tensor).item() : ToAten(std::get<Scalar>(value)));
  });
}

void PlanArange(Plan& plan, Scalar start, Scalar end, Scalar step, const Tensor& out) {
  PlanResult(plan, kOtherArithmetic, out, out, [=] {
    return at::arange(ToAten(start), ToAten(end), ToAten(step), ToAten(out.dtype));
  });
}

void PlanCumsum(Plan& plan, const Tensor& x, int64_t dim, Dtype dtype, const Tensor& out) {
  RequireDtype(out.dtype, Dtypes{dtype});
  PlanResult(plan, kCumsum, x, out, [=] { return View(x).cumsum(dim, ToAten(dtype)); });
}

void PlanSum(Plan& plan, const Tensor& x, const Shape& dims, bool keep, Dtype dtype,
             const Tensor& out) {
  RequireDtype(out.dtype, Dtypes{dtype});
  PlanResult(plan, kOtherArithmetic, x, out,
             [=] { return View(x).sum(dims, keep, ToAten(dtype)); });
}

void PlanMean(Plan& plan, const Tensor& x, const Shape& dims, bool keep, const Tensor& out) {
  PlanResult(plan, kOtherArithmetic, x, out,
             [=] { return View(x).mean(dims, keep, ToAten(out.dtype)); });
}

void PlanArgMax(Plan& plan, const Tensor& x, int64_t dim, bool keep, const Tensor& out) {
  // Assumed to route as ArgMin does.
  Accept(plan, x, kArgMin);
  RequireShape(out, ReducedShape(x.shape, {dim}, keep));
  if (out.IsEmpty()) return;
  const Dtype compared = kIntegers.Has(x.dtype) ? kI64 : x.dtype;
  InsertCast(plan, x.dtype, compared);
  SetKernel(plan, CoreOf(kArgMin, compared), [=] { View(out).copy_(View(x).argmax(dim, keep)); });
}

void PlanEqual(Plan& plan, const Tensor& x, const Tensor& y, const Tensor& out) {
  Accept(plan, x, kLogical);
  SetKernel(plan, CoreOf(kLogical, x.dtype), [=] { View(out).fill_(View(x).equal(View(y))); });
}

void PlanJoin(Plan& plan, const std::vector<Tensor>& parts, int64_t dim, bool stack,
              const Tensor& out) {
  for (const Tensor& part : parts) InsertCast(plan, part.dtype, out.dtype);
  PlanResult(plan, kMove, out, out, [=] {
    std::vector<at::Tensor> views;
    for (const Tensor& part : parts) views.push_back(View(part));
    return stack ? at::stack(views, dim) : at::cat(views, dim);
  });
}

void PlanPad(Plan& plan, const Tensor& x, const Shape& padding, Scalar value, const Tensor& out) {
  PlanResult(plan, kMove, x, out,
             [=] { return at::constant_pad_nd(View(x), padding, ToAten(value)); });
}

void PlanIndexSelect(Plan& plan, const Tensor& x, int64_t dim, const Tensor& index,
                     const Tensor& out) {
  RequireDtype(index.dtype, Dtypes{kI32, kI64});
  PlanResult(plan, kMove, x, out, [=] { return View(x).index_select(dim, View(index)); });
}

using Reduction = at::Tensor (*)(const at::Tensor&, const Shape&, bool);

void PlanReduction(Plan& plan, const Kernel& kernel, const Tensor& x, const Shape& dims, bool keep,
                   const Tensor& out, Reduction reduce) {
  RequireShape(out, ReducedShape(x.shape, dims, keep));
  PlanResult(plan, kernel, x, out, [=] { return reduce(View(x), dims, keep); });
}

using T = const aclTensor*;
using S = const aclScalar*;
using Ints = const aclIntArray*;

}  // namespace

#define REDUCER(formula) [](const at::Tensor& v, const Shape& dims, bool keep) { return formula; }

#define REDUCTION(name, kernel, formula)                                                      \
  ACLNN(name, (T x, Ints over, bool keep_dims, T out),                                        \
        PlanReduction(plan, kernel, plan.Read(x), plan.Read(over), keep_dims, plan.Read(out), \
                      REDUCER(formula)))

#define FULL_REDUCTION(name, kernel, formula) \
  ACLNN(name, (T x, T out),                   \
        PlanReduction(plan, kernel, plan.Read(x), {}, false, plan.Read(out), REDUCER(formula)))

REDUCTION(aclnnAmax, kReduceMax, v.amax(dims, keep))
REDUCTION(aclnnAmin, kReduceMax, v.amin(dims, keep))
REDUCTION(aclnnAny, kLogical, v.ne(0).sum(dims, keep).ne(0))
REDUCTION(aclnnAll, kLogical, v.eq(0).sum(dims, keep).eq(0))
FULL_REDUCTION(aclnnMax, kReduceMax, v.amax(dims, keep))
FULL_REDUCTION(aclnnMin, kReduceMax, v.amin(dims, keep))

ACLNN(aclnnReduceSum, (T x, Ints dims, bool keep, Dtype dtype, T out),
      PlanSum(plan, plan.Read(x), plan.Read(dims), keep, dtype, plan.Read(out)))
ACLNN(aclnnMean, (T x, Ints dims, bool keep, Dtype /*dtype*/, T out),
      PlanMean(plan, plan.Read(x), plan.Read(dims), keep, plan.Read(out)))
ACLNN(aclnnArgMax, (T x, int64_t dim, bool keep, T out),
      PlanArgMax(plan, plan.Read(x), dim, keep, plan.Read(out)))
ACLNN(aclnnEqual, (T x, T y, T out), PlanEqual(plan, plan.Read(x), plan.Read(y), plan.Read(out)))
ACLNN(aclnnCumsum, (T x, int64_t dim, Dtype dtype, T out),
      PlanCumsum(plan, plan.Read(x), dim, dtype, plan.Read(out)))

ACLNN(aclnnInplaceFillScalar, (T out, S value), PlanFill(plan, plan.Read(out), plan.Read(value)))
ACLNN(aclnnInplaceFillTensor, (T out, T value), PlanFill(plan, plan.Read(out), plan.Read(value)))
ACLNN(aclnnInplaceZero, (T out), PlanFill(plan, plan.Read(out), Scalar(false)))
ACLNN(aclnnInplaceOne, (T out), PlanFill(plan, plan.Read(out), Scalar(true)))
ACLNN(aclnnArange, (S start, S end, S step, T out),
      PlanArange(plan, plan.Read(start), plan.Read(end), plan.Read(step), plan.Read(out)))

ACLNN(aclnnCat, (const aclTensorList* parts, int64_t dim, T out),
      PlanJoin(plan, plan.Read(parts), dim, /*stack=*/false, plan.Read(out)))
ACLNN(aclnnStack, (const aclTensorList* parts, int64_t dim, T out),
      PlanJoin(plan, plan.Read(parts), dim, /*stack=*/true, plan.Read(out)))
ACLNN(aclnnConstantPadNd, (T x, Ints padding, S value, T out),
      PlanPad(plan, plan.Read(x), plan.Read(padding), plan.Read(value), plan.Read(out)))
ACLNN(aclnnIndexSelect, (T x, int64_t dim, T index, T out),
      PlanIndexSelect(plan, plan.Read(x), dim, plan.Read(index), plan.Read(out)))

}  // namespace standin
