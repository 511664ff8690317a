// The ops of libopapi_nn.so: GroupedQuantMax and Sigmoid.
#include <algorithm>
#include <string_view>

#include "ops/aten.h"
#include "ops/float8.h"

namespace standin {
namespace {

constexpr int64_t kMaxGroups = 384;
constexpr uint64_t kQuantWorkspaceBytes = 2 << 20;
// Few, so that a short group list loses valid rows in a small test too.
constexpr int64_t kQuantCores = 4;

using Encoder = uint8_t (*)(float);

Encoder EncoderFor(int64_t format, std::string_view mode) {
  if (format == kE4M3 && mode == "rint") return EncodeE4M3;
  if (format == kE5M2 && mode == "rint") return EncodeE5M2;
  if (format == kHiF8 && mode == "round") return EncodeHiFloat8Round;
  if (format == kHiF8 && mode == "hybrid") return EncodeHiFloat8Hybrid;
  throw Refusal{kInvalidParameter, "dstType " + std::to_string(format) +
                                       " does not go with roundMode " + std::string(mode)};
}

// Each core takes a slice of the rows, and skips all of it if it runs past the last group.
int64_t RowsProcessed(int64_t rows, int64_t last_end) {
  if (last_end >= rows) return rows;
  const int64_t slice = (rows + kQuantCores - 1) / kQuantCores;
  return std::max<int64_t>(last_end, 0) / slice * slice;
}

at::Tensor Encode(const at::Tensor& values, Encoder encoder) {
  const at::Tensor input = values.contiguous();
  const at::Tensor codes = input.new_empty(input.sizes(), at::kByte);
  const float* first = input.const_data_ptr<float>();
  std::transform(first, first + input.numel(), codes.data_ptr<uint8_t>(), encoder);
  return codes;
}

// The float32 maximum is narrowed by a saturating cast, which also turns NaN into 0.
at::Tensor NarrowMaximum(const at::Tensor& maximum, Dtype dtype) {
  if (dtype == kF32) return maximum;
  return maximum.nan_to_num(0, dtype == kF16 ? 65504.0 : 0x1.FEp127);
}

void Quantize(const Tensor& x, const Tensor& scale, const Tensor& group_list, Encoder encoder,
              const Tensor& y, const Tensor& amax) {
  const at::Tensor ends = View(group_list);
  const int64_t rows = RowsProcessed(x.shape[0], ends[-1].item<int64_t>());
  int64_t start = 0;
  for (int64_t group = 0; group < ends.size(0); ++group) {
    const int64_t end = std::clamp(ends[group].item<int64_t>(), start, rows);
    if (end == start) {
      View(amax)[group].zero_();
      continue;
    }
    const at::Tensor values = View(x).slice(0, start, end).to(at::kFloat);
    Bits(y).slice(0, start, end).copy_(Encode(values.mul(View(scale)[group]), encoder));
    View(amax)[group].copy_(NarrowMaximum(values.abs().max(), x.dtype));
    start = end;
  }
}

void PlanGroupedQuantMax(Plan& plan, const Tensor& x, const Tensor& scale, const Tensor& group_list,
                         const char* round_mode, int64_t format, const Tensor& y,
                         const Tensor& amax) {
  plan.dtype = x.dtype;
  REQUIRE(round_mode != nullptr, kNullParameter, "roundMode is null");
  const Encoder encoder = EncoderFor(format, round_mode);
  RequireDtype(x.dtype, kFloats);
  RequireDtype(scale.dtype, Dtypes{kF32});
  RequireDtype(group_list.dtype, Dtypes{kI64});
  RequireDtype(y.dtype, Dtypes{static_cast<Dtype>(format)});
  RequireDtype(amax.dtype, Dtypes{x.dtype});
  REQUIRE(x.Rank() >= 2, kInvalidParameter, "x needs at least 2 dims");
  RequireShape(y, x.shape);
  if (x.IsEmpty()) return;  // amax stays unwritten.
  REQUIRE(Plays(Arch::k950), kKernelNotFound,
          std::string("there is no kernel for ") + GetSettings().soc);
  REQUIRE(scale.Rank() == 1 && group_list.shape == scale.shape && amax.shape == scale.shape,
          kTilingFailed, "scale, groupList and amax must be vectors of one length");
  REQUIRE(scale.shape[0] >= 1 && scale.shape[0] <= kMaxGroups, kTilingFailed,
          "there are " + std::to_string(scale.shape[0]) + " groups, and the range is 1 to 384");
  plan.workspace_bytes = kQuantWorkspaceBytes;
  SetKernel(plan, Core::kAiCore, [=] { Quantize(x, scale, group_list, encoder, y, amax); });
}

void PlanSigmoid(Plan& plan, const Tensor& x, const Tensor& out) {
  Accept(plan, x, kSigmoid);
  RequireDtype(out.dtype, kFloats + kF64 + kComplex);
  RequireShape(out, x.shape);
  if (x.IsEmpty()) return;
  const Dtype computed = (kIntegers + kBool).Has(x.dtype) ? out.dtype : x.dtype;
  InsertCast(plan, x.dtype, computed);
  InsertCast(plan, computed, out.dtype);
  SetKernel(plan, CoreOf(kSigmoid, computed),
            [=] { View(out).copy_(View(x).to(ToAten(computed)).sigmoid()); });
}

}  // namespace

ACLNN(aclnnGroupedQuantMax,
      (const aclTensor* x, const aclTensor* scale, const aclTensor* group_list,
       const char* round_mode, int64_t format, const aclTensor* y, const aclTensor* amax),
      PlanGroupedQuantMax(plan, plan.Read(x), plan.Read(scale), plan.Read(group_list), round_mode,
                          format, plan.Read(y), plan.Read(amax)))

ACLNN(aclnnSigmoid, (const aclTensor* x, const aclTensor* out),
      PlanSigmoid(plan, plan.Read(x), plan.Read(out)))

ACLNN(aclnnInplaceSigmoid, (const aclTensor* x), PlanSigmoid(plan, plan.Read(x), plan.Read(x)))

}  // namespace standin
