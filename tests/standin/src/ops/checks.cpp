#include "ops/checks.h"

namespace standin {
namespace {

Dtypes OnThisChip(const ByChip& table) {
  if (Plays(Arch::k910)) return table.on_910;
  if (Plays(Arch::k310B)) return table.on_310b;
  if (Plays(Arch::k310P)) return table.on_310p;
  return Plays(Arch::k910B) ? table.on_910b : table.on_950;
}

}  // namespace

void RequireDtype(Dtype dtype, Dtypes accepted) {
  REQUIRE(accepted.Has(dtype), kInvalidParameter,
          std::string(NameOf(dtype)) + " is not supported here on " + GetSettings().soc);
}

void RequireDtype(Dtype dtype, const ByChip& accepted) {
  RequireDtype(dtype, OnThisChip(accepted));
}

void Accept(Plan& plan, const Tensor& input, const Kernel& kernel) {
  RequireDtype(input.dtype, kernel.accepted);
  plan.dtype = input.dtype;
}

void RequireShape(const Tensor& tensor, const Shape& expected) {
  REQUIRE(tensor.shape == expected, kInvalidParameter,
          "expected the shape " + ToString(expected) + ", but got " + ToString(tensor.shape));
}

void RequirePublicFormat(const Tensor& tensor) {
  REQUIRE(!tensor.HasPrivateFormat(), kInvalidParameter,
          "the private format " + std::to_string(tensor.format) + " is not supported");
}

int64_t WrapDim(int64_t dim, int64_t rank) {
  if (rank == 0) rank = 1;
  REQUIRE(dim >= -rank && dim < rank, kInvalidParameter,
          "dim " + std::to_string(dim) + " is out of range");
  return dim < 0 ? dim + rank : dim;
}

Shape BroadcastShape(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  Shape result = a;
  for (size_t dim = 0; dim < b.size(); ++dim) {
    int64_t& size = result[a.size() - b.size() + dim];
    REQUIRE(size == b[dim] || size == 1 || b[dim] == 1, kInvalidParameter,
            ToString(a) + " and " + ToString(b) + " do not broadcast");
    if (size == 1) size = b[dim];
  }
  return result;
}

Shape ReducedShape(const Shape& shape, const Shape& dims, bool keep_dims) {
  unsigned reduced = dims.empty() ? ~0u : 0u;
  for (const int64_t dim : dims) reduced |= 1u << WrapDim(dim, shape.size());
  Shape result;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if ((reduced >> dim & 1) == 0) {
      result.push_back(shape[dim]);
    } else if (keep_dims) {
      result.push_back(1);
    }
  }
  return result;
}

Core CoreOf(const Kernel& kernel, Dtype dtype) {
  return OnThisChip(kernel.ai_core).Has(dtype) ? Core::kAiCore : Core::kAiCpu;
}

Core CoreOfCast(Dtype from, Dtype to) {
  RequireDtype(from, kCastable);
  RequireDtype(to, kCastable);
  const bool on_ai_core =
      (from == kI32 && kAiCoreCastFromInt32.Has(to)) ||
      (to == kI64 && kAiCoreCastToInt64.Has(from)) ||
      (OnThisChip(kAiCoreCastToFloat32).Has(from) && OnThisChip(kAiCoreCastFromFloat32).Has(to));
  return on_ai_core ? Core::kAiCore : Core::kAiCpu;
}

void InsertCast(Plan& plan, Dtype from, Dtype to) {
  if (from != to) plan.casts.push_back({from, to, CoreOfCast(from, to)});
}

}  // namespace standin
