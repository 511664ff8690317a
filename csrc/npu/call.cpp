#include "call.h"

namespace cann_npu {
namespace {

static_assert(sizeof(void*) == sizeof(int64_t), "a pointer must fill an argument slot");

// On Linux for x86-64 and aarch64, a pointer, an integer and a bool each take one 64-bit slot, and
// a function ignores the slots after its last. So one signature serves every phase 1.
template <size_t... Slot>
Status call_with_slots(void* function, const int64_t* slots, std::index_sequence<Slot...>) {
  using Function = Status (*)(decltype(static_cast<int64_t>(Slot))...);
  return reinterpret_cast<Function>(function)(slots[Slot]...);
}

}  // namespace

Call::Call(const Cann& cann, std::string op, std::string function, void* phase_one, void* phase_two)
    : cann_(cann),
      op_(std::move(op)),
      function_(std::move(function)),
      phase_one_(phase_one),
      phase_two_(phase_two) {
  arguments_.reserve(kMaxArguments);
  handles_.reserve(kMaxArguments);
}

void Call::add_integer(int64_t value) {
  if (arguments_.size() == kMaxArguments) {
    throw std::invalid_argument(op_ + ": " + function_ + " was given too many arguments");
  }
  arguments_.push_back(value);
}

void Call::add_string(const char* text) { add_pointer(text); }

void Call::add_int_array(const std::vector<int64_t>& values) {
  add_pointer(own(cann_.create_int_array(values.data(), values.size()), cann_.destroy_int_array,
                  "aclCreateIntArray"));
}

void Call::add_tensor(const TensorView& view) { add_pointer(create_tensor(view)); }

void Call::add_tensor_list(const std::vector<TensorView>& views) {
  std::vector<Handle> tensors;
  for (const TensorView& view : views) tensors.push_back(create_tensor(view));
  const Handle list = cann_.create_tensor_list(tensors.data(), tensors.size());
  // A list destroys its tensors.
  if (list != nullptr) handles_.resize(handles_.size() - tensors.size());
  add_pointer(own(list, cann_.destroy_tensor_list, "aclCreateTensorList"));
}

uint64_t Call::plan() {
  Handle executor = nullptr;
  add_pointer(&workspace_size_);
  add_pointer(&executor);
  arguments_.resize(kMaxArguments);
  const Status status =
      call_with_slots(phase_one_, arguments_.data(), std::make_index_sequence<kMaxArguments>());
  if (status != kSuccess) {
    throw error(function_ + "GetWorkspaceSize failed with status " + describe_status(status));
  }
  executor_ = executor;
  return workspace_size_;
}

void Call::launch(void* workspace, Handle stream) {
  using PhaseTwo = Status (*)(void*, uint64_t, Handle, Handle);
  // Phase 2 deletes the executor, even when it fails.
  const Status status = reinterpret_cast<PhaseTwo>(phase_two_)(
      workspace, workspace_size_, std::exchange(executor_, nullptr), stream);
  // The queue destroys its tasks late, so do not leave the descriptors to the destructor.
  release();
  if (status != kSuccess) throw error(function_ + " failed with status " + describe_status(status));
}

Handle Call::create_tensor(const TensorView& view) {
  if (view.sizes.size() != view.strides.size()) {
    throw std::invalid_argument(op_ + ": a tensor must have one stride for each size");
  }
  return own(
      cann_.create_tensor(view.sizes.data(), view.sizes.size(), view.dtype, view.strides.data(),
                          view.offset, kFormatNd, &view.storage_size, 1, view.storage),
      cann_.destroy_tensor, "aclCreateTensor");
}

Handle Call::own(Handle handle, Destructor destroy, const char* constructor) {
  if (handle == nullptr) throw error(std::string(constructor) + " failed for " + function_);
  handles_.emplace_back(handle, destroy);
  return handle;
}

void Call::add_pointer(const void* pointer) { add_integer(reinterpret_cast<intptr_t>(pointer)); }

void Call::release() {
  const Handle executor = std::exchange(executor_, nullptr);
  if (executor != nullptr && cann_.destroy_executor != nullptr) cann_.destroy_executor(executor);
  for (const auto& [handle, destroy] : handles_) destroy(handle);
  handles_.clear();
}

CannError Call::error(const std::string& problem) const {
  // Reading CANN's message clears it. On the queue's thread it is left for torch_npu, which logs
  // this error and puts that message in the one that it raises.
  const bool on_caller = std::this_thread::get_id() == caller_;
  const char* message = on_caller ? cann_.take_error_message() : nullptr;
  return CannError(op_ + ": " + problem + (message != nullptr ? ": " + std::string(message) : ""));
}

}  // namespace cann_npu
