#include "nnopbase/plan.h"

#include <algorithm>
#include <cstring>

#include "nnopbase/handles.h"
#include "nnopbase/injection.h"
#include "nnopbase/launch_log.h"
#include "nnopbase/thread_state.h"
#include "runtime/device.h"
#include "runtime/memory.h"
#include "runtime/settings.h"

namespace standin {
namespace {

void CheckViewFitsStorage(const Tensor& tensor) {
  int64_t last = tensor.offset;
  for (int64_t dim = 0; dim < tensor.Rank(); ++dim) {
    REQUIRE(tensor.shape[dim] > 0 && tensor.strides[dim] >= 0, kInvalidParameter,
            "a size or a stride is negative");
    last += (tensor.shape[dim] - 1) * tensor.strides[dim];
  }
  REQUIRE(tensor.offset >= 0 && last < Product(tensor.storage_shape), kInvalidParameter,
          "the view " + ToString(tensor.shape) + " runs past its storage " +
              ToString(tensor.storage_shape));
}

void CheckWorkspace(void* workspace, uint64_t given, uint64_t needed, int device) {
  if (needed == 0) return;
  REQUIRE(workspace != nullptr, kNullParameter, "the workspace is null");
  REQUIRE(given >= needed, kInvalidParameter, "the workspace is too small");
  REQUIRE(Resolve(workspace, given).device == device, kInvalidParameter,
          "the workspace is on another device than the stream");
}

void Poison(void* workspace, uint64_t bytes) {
  if (bytes != 0) std::memset(Resolve(workspace, bytes).host, kPoison, bytes);
}

}  // namespace

Tensor Plan::Read(const aclTensor* handle) {
  const Tensor& tensor = Handles<aclTensor>().Get(handle);
  REQUIRE(tensor.Rank() <= kMaxRank, kInvalidParameter,
          "a tensor has " + std::to_string(tensor.Rank()) + " dims, and the limit is 8");
  REQUIRE(SizeOf(tensor.dtype) != 0, kInvalidParameter,
          "aclDataType " + std::to_string(tensor.dtype) + " is not supported");
  Operand& operand = operands_.emplace_back(Operand{handle, std::nullopt});
  if (!tensor.IsEmpty()) {
    CheckViewFitsStorage(tensor);
    operand.device = Resolve(tensor.storage, tensor.StorageBytes()).device;
  }
  return tensor;
}

std::vector<Tensor> Plan::Read(const aclTensorList* handle) {
  std::vector<Tensor> tensors;
  for (const aclTensor* item : Handles<aclTensorList>().Get(handle)) tensors.push_back(Read(item));
  return tensors;
}

Shape Plan::Read(const aclIntArray* handle) { return Handles<aclIntArray>().Get(handle); }

Scalar Plan::Read(const aclScalar* handle) { return Handles<aclScalar>().Get(handle); }

void Plan::CheckOperands(int device) const {
  for (const Operand& operand : operands_) {
    Handles<aclTensor>().Get(operand.handle);
    REQUIRE(operand.device.value_or(device) == device, kInvalidParameter,
            "a tensor is on another device than the stream");
  }
}

int32_t RunPhaseOne(const char* function, uint64_t* workspace_bytes, aclOpExecutor** executor,
                    PlanFiller fill) {
  return Entry(function, [&] {
    REQUIRE(workspace_bytes != nullptr && executor != nullptr, kNullParameter, "a result is null");
    const ThreadStateCheck check;
    FailIfInjected(function, 1);
    Plan plan(function);
    fill(plan);
    if (plan.core) plan.workspace_bytes += GetSettings().workspace_bytes;
    *workspace_bytes = plan.workspace_bytes;
    *executor = Handles<aclOpExecutor>().Open(std::move(plan));
  });
}

int32_t RunPhaseTwo(const char* function, void* entry_point, void* workspace,
                    uint64_t workspace_bytes, aclOpExecutor* executor, Stream* stream) {
  return Entry(function, [&] {
    // The executor is gone after this call, whatever its outcome.
    Plan plan = Handles<aclOpExecutor>().Close(executor);
    REQUIRE(std::strcmp(plan.function, function) == 0, kInvalidParameter,
            std::string("the executor was made by ") + plan.function);
    FailIfInjected(function, 2);
    const int device = Live(stream).device;
    REQUIRE(device == CurrentDevice(), kStreamOfOtherDevice,
            "the stream is not on this thread's device");
    plan.CheckOperands(device);
    CheckWorkspace(workspace, workspace_bytes, plan.workspace_bytes, device);
    if (GetSettings().skip_kernels) return;
    LogLaunch(plan, entry_point, *stream);
    if (!plan.compute) return;
    stream->Submit([compute = std::move(plan.compute), workspace, bytes = plan.workspace_bytes] {
      // Before and after, to spoil an input or an output that shares memory with the workspace.
      Poison(workspace, bytes);
      compute();
      Poison(workspace, bytes);
    });
  });
}

}  // namespace standin
