// The argument checks and routing decisions that the ops share. No arithmetic happens here.
#pragma once

#include "nnopbase/plan.h"
#include "ops/tables.h"
#include "runtime/settings.h"

namespace standin {

void RequireDtype(Dtype dtype, Dtypes accepted);
void RequireDtype(Dtype dtype, const ByChip& accepted);
// Checks the dtype of the op's main input, and names it in the log.
void Accept(Plan& plan, const Tensor& input, const Kernel& kernel);
void RequireShape(const Tensor& tensor, const Shape& expected);
void RequirePublicFormat(const Tensor& tensor);

// Counts a negative dim from the end. A scalar has the dims -1 and 0.
int64_t WrapDim(int64_t dim, int64_t rank);
Shape BroadcastShape(Shape a, Shape b);
// No dims means every dim.
Shape ReducedShape(const Shape& shape, const Shape& dims, bool keep_dims);

Core CoreOf(const Kernel& kernel, Dtype dtype);
// Both refuse a dtype that Cast lacks on this chip.
Core CoreOfCast(Dtype from, Dtype to);
void InsertCast(Plan& plan, Dtype from, Dtype to);

}  // namespace standin
