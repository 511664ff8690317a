// Copy and broadcast, split, repeat, cast and format cast.
#include <ATen/ops/constant_pad_nd.h>

#include <algorithm>

#include "ops/aten.h"

namespace standin {
namespace {

constexpr int64_t kLargestMemcpy = 400'000;
constexpr int64_t kFractalRows = 16;
constexpr int64_t kFractalRowBytes = 32;

bool IsExpanded(const Tensor& tensor) {
  for (int64_t dim = 0; dim < tensor.Rank(); ++dim) {
    if (tensor.shape[dim] > 1 && tensor.strides[dim] == 0) return true;
  }
  return false;
}

std::optional<Core> CoreOfCopy(const Tensor& to, const Tensor& from) {
  const bool is_memcpy = to.shape == from.shape && to.IsContiguous() && from.IsContiguous() &&
                         Product(to.shape) * SizeOf(to.dtype) <= kLargestMemcpy;
  if (is_memcpy) return std::nullopt;
  // Strided and large copies have kernels of their own, assumed to route as BroadcastTo does.
  return CoreOf(kBroadcastTo, to.dtype);
}

// Moves `from`'s elements, rearranged by `arrange`, into `to`.
template <typename Arrange>
void Move(const Tensor& to, const Tensor& from, Arrange arrange) {
  if (to.dtype == from.dtype) {
    Bits(to).copy_(arrange(Bits(from)));
  } else {
    REQUIRE(to.dtype != kHiF8 && from.dtype != kHiF8, kNotSupported,
            "casts of hifloat8 are not modelled");
    View(to).copy_(arrange(View(from)));
  }
}

void Move(const Tensor& to, const Tensor& from) {
  Move(to, from, [](const at::Tensor& values) { return values; });
}

void PlanCopy(Plan& plan, const Tensor& to, const Tensor& from) {
  Accept(plan, from, kBroadcastTo);
  RequireDtype(to.dtype, kBroadcastTo.accepted);
  if (to.IsEmpty() || from.IsEmpty()) return;
  RequireShape(to, BroadcastShape(to.shape, from.shape));
  if (from.dtype == kBool && IsExpanded(from)) {
    InsertCast(plan, kBool, kI32);
    InsertCast(plan, kI32, kBool);
    InsertCast(plan, kBool, to.dtype);
    SetKernel(plan, CoreOf(kBroadcastTo, kI32), [=] { View(to).copy_(Bits(from).ne(0)); });
    return;
  }
  InsertCast(plan, from.dtype, to.dtype);
  SetKernel(plan, CoreOfCopy(to, from), [=] { Move(to, from); });
}

void PlanSplit(Plan& plan, const Tensor& x, const Shape& sizes, int64_t dim,
               const std::vector<Tensor>& pieces) {
  Accept(plan, x, kSplitV);
  REQUIRE(x.Rank() > 0, kInvalidParameter, "a scalar cannot be split");
  dim = WrapDim(dim, x.Rank());
  REQUIRE(!sizes.empty() && sizes.size() == pieces.size(), kInvalidParameter,
          "there must be one output for each size");
  int64_t total = 0;
  bool kernel_understands = true;
  for (size_t i = 0; i < sizes.size(); ++i) {
    RequireDtype(pieces[i].dtype, kSplitV.accepted);
    Shape expected = x.shape;
    expected[dim] = sizes[i];
    if (sizes[i] >= 0) RequireShape(pieces[i], expected);
    total += sizes[i];
    // Nothing resolves a negative size, or notices one that int32 cannot hold.
    kernel_understands &= sizes[i] >= 0 && (sizes[i] <= INT32_MAX || x.dtype == kF64);
  }
  REQUIRE(total == x.shape[dim], kInvalidParameter,
          "the sizes " + ToString(sizes) + " do not add up to " + std::to_string(x.shape[dim]));
  if (x.IsEmpty()) return;
  if (pieces.size() == 1) return PlanCopy(plan, pieces[0], x);
  for (const Tensor& piece : pieces) InsertCast(plan, x.dtype, piece.dtype);
  SetKernel(plan, CoreOf(kSplitV, x.dtype), [=] {
    if (!kernel_understands) return;
    int64_t start = 0;
    for (const Tensor& piece : pieces) {
      const int64_t length = piece.shape[dim];
      Move(piece, x, [&](const at::Tensor& all) { return all.narrow(dim, start, length); });
      start += length;
    }
  });
}

void PlanRepeat(Plan& plan, const Tensor& x, const Shape& repeats, const Tensor& out) {
  Accept(plan, x, kTile);
  RequireDtype(out.dtype, Dtypes{x.dtype});
  REQUIRE(std::ssize(repeats) >= x.Rank() && std::ssize(repeats) <= kMaxRank &&
              std::ranges::all_of(repeats, [](int64_t count) { return count >= 0; }),
          kInvalidParameter, "the repeats " + ToString(repeats) + " are invalid");
  Shape expected = repeats;
  for (int64_t i = 1; i <= x.Rank(); ++i) expected.end()[-i] *= x.shape.end()[-i];
  RequireShape(out, expected);
  if (out.IsEmpty()) return;
  const auto repeated = std::ranges::count_if(repeats, [](int64_t count) { return count > 1; });
  REQUIRE(repeated <= 3 || (repeated == 4 && repeats[0] > 1), kInternalNull,
          "too many axes are repeated in " + ToString(repeats));
  SetKernel(plan, CoreOf(kTile, x.dtype), [=] { Bits(out).copy_(Bits(x).repeat(repeats)); });
}

void PlanCast(Plan& plan, const Tensor& x, Dtype dtype, const Tensor& out) {
  plan.dtype = x.dtype;
  const Core core = CoreOfCast(x.dtype, dtype);
  RequireDtype(out.dtype, Dtypes{dtype});
  RequireShape(out, x.shape);
  if (!x.IsEmpty()) SetKernel(plan, core, [=] { Move(out, x); });
}

// FRACTAL_NZ stores [..., M, N] as [..., N / width, M / 16, 16, width], padded with zeros.
Shape FractalShape(Shape shape, int64_t width) {
  REQUIRE(shape.size() >= 2, kInvalidParameter, "FRACTAL_NZ needs at least 2 dims");
  const int64_t rows = shape.end()[-2], columns = shape.back();
  shape.resize(shape.size() - 2);
  shape.insert(shape.end(), {(columns + width - 1) / width,
                             (rows + kFractalRows - 1) / kFractalRows, kFractalRows, width});
  return shape;
}

// The storage of a FRACTAL_NZ tensor, viewed as [..., padded M, N / width, width].
at::Tensor FractalRows(Tensor tensor) {
  REQUIRE(tensor.storage_shape == FractalShape(tensor.shape, tensor.storage_shape.back()),
          kInvalidParameter, "the storage shape is not that of FRACTAL_NZ");
  tensor.shape = tensor.storage_shape;
  tensor.strides = ContiguousStrides(tensor.shape);
  return Bits(tensor).flatten(-3, -2).transpose(-3, -2);
}

void PlanFormatCast(Plan& plan, const Tensor& from, const Tensor& to) {
  plan.dtype = from.dtype;
  RequireDtype(to.dtype, Dtypes{from.dtype});
  RequireShape(to, from.shape);
  for (const Tensor& side : {from, to}) {
    if (side.format != kFormatFractalNz) RequirePublicFormat(side);
  }
  if (from.IsEmpty()) return;
  SetKernel(plan, Core::kAiCore, [=] {
    at::Tensor values = Bits(from);
    if (from.format == kFormatFractalNz) {
      values = FractalRows(from).flatten(-2).slice(-2, 0, from.shape.end()[-2]);
      values = values.slice(-1, 0, from.shape.back());
    }
    if (to.format == kFormatFractalNz) {
      const at::Tensor rows = FractalRows(to);
      const Shape padding{0, rows.size(-2) * rows.size(-1) - values.size(-1), 0,
                          rows.size(-3) - values.size(-2)};
      rows.copy_(at::constant_pad_nd(values, padding).reshape(rows.sizes()));
    } else {
      Bits(to).copy_(values);
    }
  });
}

}  // namespace

ACLNN(aclnnInplaceCopy, (const aclTensor* to, const aclTensor* from),
      PlanCopy(plan, plan.Read(to), plan.Read(from)))

ACLNN(aclnnSplitWithSize,
      (const aclTensor* x, const aclIntArray* sizes, int64_t dim, const aclTensorList* out),
      PlanSplit(plan, plan.Read(x), plan.Read(sizes), dim, plan.Read(out)))

ACLNN(aclnnRepeat, (const aclTensor* x, const aclIntArray* repeats, const aclTensor* out),
      PlanRepeat(plan, plan.Read(x), plan.Read(repeats), plan.Read(out)))

ACLNN(aclnnCast, (const aclTensor* x, Dtype dtype, const aclTensor* out),
      PlanCast(plan, plan.Read(x), dtype, plan.Read(out)))

ACLNN(aclnnNpuFormatCast, (const aclTensor* from, const aclTensor* to),
      PlanFormatCast(plan, plan.Read(from), plan.Read(to)))

// The caller frees `*sizes` with delete[].
extern "C" int32_t aclnnNpuFormatCastCalculateSizeAndFormat(const aclTensor* x, Format format,
                                                            Dtype width_dtype, int64_t** sizes,
                                                            uint64_t* rank, Format* actual) {
  return Entry(__func__, [&] {
    Tensor result = Plan("aclnnNpuFormatCast").Read(x);
    result.format = format;
    if (format == kFormatFractalNz) {
      const int64_t item_size = SizeOf(SizeOf(width_dtype) != 0 ? width_dtype : result.dtype);
      result.shape = FractalShape(result.shape, kFractalRowBytes / item_size);
    } else {
      RequirePublicFormat(result);
    }
    *sizes = new int64_t[result.Rank()];
    std::ranges::copy(result.shape, *sizes);
    *rank = result.Rank();
    *actual = format;
  });
}

}  // namespace standin
