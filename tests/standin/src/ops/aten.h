// The bridge to ATen's CPU ops, which do the kernels' arithmetic.
#pragma once

#include <ATen/core/Tensor.h>

#include "ops/checks.h"

namespace standin {

at::ScalarType ToAten(Dtype dtype);
at::Scalar ToAten(const Scalar& scalar);
Dtype Promote(Dtype a, Dtype b);
// Refuses an output of a lower category than the result, such as an integer for a float.
void RequireCastable(Dtype result, Dtype out);

// Views of device memory, for use inside a kernel only. They go by the strides and ignore the
// format, which is what makes FRACTAL_NZ data silently wrong.
at::Tensor View(const Tensor& tensor);
// The same, as integers of the dtype's width, so that a copy keeps every bit.
at::Tensor Bits(const Tensor& tensor);

// Sets the plan's kernel. It runs on whichever thread waits for the stream, so it is shielded from
// that thread's dispatch modes, autocast, transforms and profiler.
void SetKernel(Plan& plan, std::optional<Core> core, Task kernel);

}  // namespace standin
