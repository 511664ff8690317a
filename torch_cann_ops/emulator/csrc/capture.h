// Graph capture, which turns each call into a Python callable that makes it again.
//
// A card runs nothing during capture. Here each call must run, to give its results their shapes.
// So the end of capture undoes what the calls wrote, and spoils what they returned.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>

#include <unordered_map>

#include "python.h"

namespace emulator {

// The results that an op made, as against those that are its arguments.
inline std::vector<at::Tensor> new_tensors(const c10::OperatorHandle& op, Stack& stack) {
  std::vector<at::Tensor> tensors;
  const c10::IValue* value = top(stack, op.schema().returns().size());
  for (const auto& result : op.schema().returns()) {
    if (!result.alias_info()) {
      for_each_tensor(*value, [&](const at::Tensor& tensor) { tensors.push_back(tensor); });
    }
    ++value;
  }
  return tensors;
}

struct CapturedCall {
  c10::OperatorHandle op;
  c10::Device device;
  Stack arguments;
  std::vector<at::Tensor> results;

  void operator()() const {
    const py::gil_scoped_release no_gil;
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    const c10::DeviceGuard guard(device);
    Stack stack = arguments;
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), &stack);
    const auto fresh = new_tensors(op, stack);
    for (size_t i = 0; i < fresh.size(); ++i) on_host(results.at(i)).copy_(on_host(fresh[i]));
  }
};

// It takes in the calls of every thread and stream. The GIL guards its members.
class Capture {
 public:
  bool is_active() const { return is_active_; }

  // `check` is shown each call, and raises for one that cannot be captured.
  void begin(py::object check, py::list calls) {
    TORCH_CHECK(!is_active_, "Cannot capture a graph while another is being captured.");
    check_ = std::move(check);
    calls_ = std::move(calls);
    is_active_ = true;
  }

  void end() {
    is_active_ = false;
    calls_ = py::none();
    for (const auto& [_, undo] : std::exchange(undos_, {})) {
      const size_t bytes = undo.storage.nbytes();
      if (bytes == 0) continue;
      void* data = undo.storage.mutable_data();
      std::memset(data, 0xFF, bytes);  // NaN in every float dtype.
      std::memcpy(data, undo.bytes.data(), std::min(bytes, undo.bytes.size()));
    }
  }

  void refuse_wait(const char* name) const {
    if (!is_active_) return;
    const py::gil_scoped_acquire gil;
    check_(name, "", py::none());
  }

  void add(const c10::OperatorHandle& op, Stack& stack, c10::function_ref<void()> run) {
    const auto& declared = op.schema().arguments();
    CapturedCall call{op, npu(), torch::jit::last(stack, declared.size()).vec(), {}};
    const py::gil_scoped_acquire gil;
    show(check_, op, call.arguments);
    for (size_t i = 0; i < declared.size(); ++i) {
      // Batch norm's schema does not say that it updates its statistics.
      if (is_written(declared[i]) || declared[i].name().rfind("running_", 0) == 0) {
        for_each_tensor(call.arguments[i], [&](const at::Tensor& tensor) { back_up(tensor); });
      }
    }
    {
      const py::gil_scoped_release no_gil;
      run();
    }
    if (!is_active_) return;
    for (auto& argument : call.arguments) replace_tensors(argument, freeze);
    for (const auto& result : new_tensors(op, stack)) {
      call.results.push_back(with_storage(result, result.storage()));
      if (!is_alias_of_any(result, call.arguments)) {
        undos_.insert({id(result), {result.storage(), {}}});
      }
    }
    calls_.attr("append")(py::cpp_function(std::move(call)));
  }

 private:
  // A storage's bytes before capture: none, if a captured call made it.
  struct Undo {
    c10::Storage storage;
    std::string bytes;
  };

  static const void* id(const at::Tensor& tensor) {
    return tensor.storage().unsafeGetStorageImpl();
  }

  // A graph holds addresses and shapes, and the values of the host's scalars.
  static at::Tensor freeze(const at::Tensor& tensor) {
    if (is_wrapped_number(tensor)) return tensor;
    const auto alias = with_storage(tensor, tensor.storage());
    const bool is_scalar = tensor.is_cpu() && tensor.dim() == 0 &&
                           !PinnedAllocator::get().holds(tensor.storage().data());
    return is_scalar ? alias.clone() : alias;
  }

  static bool is_alias_of_any(const at::Tensor& result, const Stack& arguments) {
    bool found = false;
    for (const auto& argument : arguments) {
      for_each_tensor(argument, [&](const at::Tensor& other) { found |= id(other) == id(result); });
    }
    return found;
  }

  void back_up(const at::Tensor& tensor) {
    if (undos_.count(id(tensor))) return;
    const auto* data = static_cast<const char*>(tensor.storage().data());
    undos_.insert({id(tensor), {tensor.storage(), {data, data + tensor.storage().nbytes()}}});
  }

  std::atomic<bool> is_active_{false};
  py::object check_;
  py::object calls_;
  std::unordered_map<const void*, Undo> undos_;
};

inline auto& capture = *new Capture;

inline bool is_capturing() { return capture.is_active(); }
inline void refuse_wait_in_capture(const char* name) { capture.refuse_wait(name); }

}  // namespace emulator
