#include "call.h"

namespace cann_npu {
namespace {

static_assert(sizeof(void*) == sizeof(int64_t), "a pointer must fill an argument slot");

// For phase 1's arguments, the two results included.
constexpr size_t kSlots = 24;

int64_t to_slot(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }

// On Linux for x86-64 and aarch64, a pointer, an integer and a bool each take one 64-bit slot, and
// a function ignores the slots after its last. So one signature serves every phase 1.
template <size_t... Slot>
Status call_with_slots(void* function, const int64_t* slots, std::index_sequence<Slot...>) {
  using PhaseOne = Status (*)(decltype(static_cast<int64_t>(Slot))...);
  return reinterpret_cast<PhaseOne>(function)(slots[Slot]...);
}

}  // namespace

uint64_t Call::plan(const Arguments& arguments, const Addresses& addresses) {
  const std::string& name = function_->name;
  if (arguments.size() + 2 > kSlots) {
    throw std::invalid_argument(function_->op + ": " + name + " was given too many arguments");
  }
  // An op of torch_npu's that CANN refused leaves these on the thread. Our executor would be cached
  // under its key, and run when that op is tried again.
  if (cann_.forget_cache_key != nullptr) cann_.forget_cache_key();
  if (cann_.leave_memory_pool != nullptr) cann_.leave_memory_pool(nullptr, false);
  handles_.reserve(addresses.size() + arguments.size());
  next_address_ = addresses.begin();
  int64_t slots[kSlots] = {};
  int64_t* slot = slots;
  for (const auto& argument : arguments) {
    *slot++ = std::visit([this](const auto& value) { return pass(value); }, argument);
  }
  Handle executor = nullptr;
  *slot++ = to_slot(&workspace_size_);
  *slot = to_slot(&executor);
  const Status status =
      call_with_slots(function_->phase_one, slots, std::make_index_sequence<kSlots>());
  if (status != kSuccess) {
    throw error(name + "GetWorkspaceSize failed with status " + describe_status(status));
  }
  executor_ = executor;
  return workspace_size_;
}

void Call::launch(void* workspace, Handle stream) {
  using PhaseTwo = Status (*)(void*, uint64_t, Handle, Handle);
  // Phase 2 deletes the executor, even when it fails.
  const Status status = reinterpret_cast<PhaseTwo>(function_->phase_two)(
      workspace, workspace_size_, std::exchange(executor_, nullptr), stream);
  // The queue destroys its tasks late, so do not leave the descriptors to the destructor.
  release();
  if (status != kSuccess) {
    throw error(function_->name + " failed with status " + describe_status(status));
  }
}

int64_t Call::pass(const std::string& text) { return to_slot(text.c_str()); }

int64_t Call::pass(const std::vector<int64_t>& values) {
  return to_slot(own(cann_.create_int_array(values.data(), values.size()), cann_.destroy_int_array,
                     "aclCreateIntArray"));
}

int64_t Call::pass(const TensorView& view) { return to_slot(create_tensor(view)); }

int64_t Call::pass(const std::vector<TensorView>& views) {
  std::vector<Handle> tensors;
  for (const TensorView& view : views) tensors.push_back(create_tensor(view));
  const Handle list = cann_.create_tensor_list(tensors.data(), tensors.size());
  // A list destroys its tensors.
  if (list != nullptr) handles_.resize(handles_.size() - tensors.size());
  return to_slot(own(list, cann_.destroy_tensor_list, "aclCreateTensorList"));
}

Handle Call::create_tensor(const TensorView& view) {
  return own(
      cann_.create_tensor(view.sizes.data(), view.sizes.size(), view.dtype, view.strides.data(),
                          view.offset, kFormatNd, &view.storage_size, 1, *next_address_++),
      cann_.destroy_tensor, "aclCreateTensor");
}

Handle Call::own(Handle handle, Destructor destroy, const char* constructor) {
  if (handle == nullptr) throw error(std::string(constructor) + " failed for " + function_->name);
  handles_.emplace_back(handle, destroy);
  return handle;
}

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
  return CannError(function_->op + ": " + problem +
                   (message != nullptr ? ": " + std::string(message) : ""));
}

}  // namespace cann_npu
