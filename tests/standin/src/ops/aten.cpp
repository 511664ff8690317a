#include "ops/aten.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/record_function.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "runtime/memory.h"

namespace standin {
namespace {

// HiFloat8 comes last, so that the reverse lookup of Byte finds uint8.
constexpr std::pair<Dtype, at::ScalarType> kScalarTypes[] = {
    {kF32, at::kFloat},
    {kF16, at::kHalf},
    {kBF16, at::kBFloat16},
    {kF64, at::kDouble},
    {kI8, at::kChar},
    {kI16, at::kShort},
    {kI32, at::kInt},
    {kI64, at::kLong},
    {kU8, at::kByte},
    {kU16, at::kUInt16},
    {kU32, at::kUInt32},
    {kU64, at::kUInt64},
    {kBool, at::kBool},
    {kC32, at::kComplexHalf},
    {kC64, at::kComplexFloat},
    {kC128, at::kComplexDouble},
    {kE5M2, at::kFloat8_e5m2},
    {kE4M3, at::kFloat8_e4m3fn},
    {kE8M0, at::kFloat8_e8m0fnu},
    {kHiF8, at::kByte},
};

}  // namespace

at::ScalarType ToAten(Dtype dtype) {
  for (const auto& [ours, theirs] : kScalarTypes) {
    if (ours == dtype) return theirs;
  }
  throw Refusal{kInvalidParameter, "aclDataType " + std::to_string(dtype) + " is not supported"};
}

at::Scalar ToAten(const Scalar& scalar) {
  if (const auto* value = std::get_if<bool>(&scalar)) return *value;
  if (const auto* value = std::get_if<int64_t>(&scalar)) return *value;
  if (const auto* value = std::get_if<double>(&scalar)) return *value;
  return c10::complex<double>(std::get<std::complex<double>>(scalar));
}

Dtype Promote(Dtype a, Dtype b) {
  if (a == b) return a;
  const at::ScalarType promoted = c10::promoteTypes(ToAten(a), ToAten(b));
  for (const auto& [ours, theirs] : kScalarTypes) {
    if (theirs == promoted) return ours;
  }
  throw Refusal{kInvalidParameter, "the operands have no common dtype"};
}

void RequireCastable(Dtype result, Dtype out) {
  REQUIRE(c10::canCast(ToAten(result), ToAten(out)), kInvalidParameter,
          std::string("a ") + NameOf(result) + " result does not fit a " + NameOf(out) + " output");
}

at::Tensor View(const Tensor& tensor) {
  const at::TensorOptions options(ToAten(tensor.dtype));
  if (tensor.IsEmpty()) return at::empty(tensor.shape, options);
  std::byte* storage = Resolve(tensor.storage, tensor.StorageBytes()).host;
  return at::from_blob(storage + tensor.offset * SizeOf(tensor.dtype), tensor.shape, tensor.strides,
                       options);
}

at::Tensor Bits(const Tensor& tensor) {
  Tensor carrier = tensor;
  for (const Dtype integer : {kU8, kI16, kI32, kI64}) {
    if (SizeOf(integer) == SizeOf(tensor.dtype)) carrier.dtype = integer;
  }
  return View(carrier);
}

void SetKernel(Plan& plan, std::optional<Core> core, Task kernel) {
  plan.core = core;
  plan.compute = [kernel = std::move(kernel)] {
    const c10::impl::ForceDispatchKeyGuard plain_cpu(
        c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
        c10::default_excluded_set | c10::autograd_dispatch_keyset | c10::python_ks);
    const at::DisableRecordFunctionGuard unprofiled;
    kernel();
  };
}

}  // namespace standin
