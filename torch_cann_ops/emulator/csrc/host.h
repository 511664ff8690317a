// Runs an op's CPU kernel on the memory of device tensors, with no copies.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "generators.h"
#include "tensors.h"

namespace emulator {

using Stack = torch::jit::Stack;

// The last `count` values of a stack: an op's arguments before it runs, and its results after.
inline c10::IValue* top(Stack& stack, size_t count) { return stack.data() + stack.size() - count; }

inline bool is_written(const c10::Argument& argument) {
  return argument.alias_info() && argument.alias_info()->isWrite();
}

inline bool is_generator(const c10::Argument& argument) {
  const auto* optional = argument.type()->castRaw<c10::OptionalType>();
  const auto& type = optional ? optional->getElementType() : argument.type();
  return type->kind() == c10::TypeKind::GeneratorType;
}

// Calls the kernel that CPU tensors would get, whatever the device of the arguments.
inline void call_cpu_kernel(const c10::OperatorHandle& op, Stack& stack) {
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
}

class HostCall {
 public:
  explicit HostCall(const c10::OperatorHandle& op) : op_(op) {}

  void run(Stack& stack) {
    TORCH_CHECK_NOT_IMPLEMENTED(op_.hasComputedKernelForDispatchKey(c10::DispatchKey::CPU),
                                op_.operator_name(),
                                " does not run on the emulated card: it has no CPU kernel.");
    const auto& schema = op_.schema();
    c10::IValue* value = top(stack, schema.arguments().size());
    for (const auto& argument : schema.arguments()) lend(argument, *value++);
    try {
      const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
      call_cpu_kernel(op_, stack);
    } catch (...) {
      take_back();
      throw;
    }
    take_back();
    value = top(stack, schema.returns().size());
    for (size_t i = 0; i < schema.returns().size(); ++i) {
      replace_tensors(value[i], [&](const at::Tensor& result) { return adopt(result); });
    }
  }

 private:
  struct Loan {
    at::Tensor device;
    at::Tensor host;
    bool written;
  };

  void lend(const c10::Argument& argument, c10::IValue& value) {
    if (value.isDevice()) {
      results_on_device_ = value.toDevice().type() == kNpu;
      if (results_on_device_) value = c10::Device(c10::kCPU);
    } else if (value.isGenerator()) {
      value = host_generator(value.toGenerator());
    } else if (value.isNone()) {
      if (is_generator(argument)) value = host_generator(std::nullopt);
    } else {
      replace_tensors(value, [&](const at::Tensor& tensor) {
        return lend(tensor, is_written(argument), /*is_in_list=*/!value.isTensor());
      });
    }
  }

  at::Tensor lend(const at::Tensor& tensor, bool written, bool is_in_list) {
    if (!tensor.is_privateuseone()) {
      if (written) loans_.push_back({tensor, tensor, false});
      return tensor;
    }
    TORCH_CHECK(tensor.numel() == 0 || tensor.storage().nbytes() > 0 || tensor._is_zerotensor(),
                op_.operator_name(), ": a tensor of shape ", tensor.sizes(),
                " has no memory, since its storage was resized to 0.");
    // Kernels ask whether two arguments are one tensor. Lists can be long, and are not asked about.
    if (!is_in_list) {
      for (auto& loan : loans_) {
        if (!loan.device.is_same(tensor)) continue;
        loan.written |= written;
        return loan.host;
      }
    }
    loans_.push_back({tensor, on_host(tensor), written});
    return loans_.back().host;
  }

  // A kernel may resize what it writes.
  void take_back() {
    for (const auto& [device, host, written] : loans_) {
      if (!written) continue;
      follow(device.storage(), host.storage());
      if (!host.sizes().equals(device.sizes()) || !host.strides().equals(device.strides()) ||
          host.storage_offset() != device.storage_offset()) {
        copy_geometry(host, device);
      }
      if (host.is_conj() != device.is_conj()) device._set_conj(host.is_conj());
    }
  }

  at::Tensor adopt(const at::Tensor& result) {
    if (result.use_count() > 1) {
      for (const auto& loan : loans_) {
        if (loan.host.is_same(result)) return loan.device;
      }
    }
    if (!results_on_device_) return result;
    TORCH_CHECK_NOT_IMPLEMENTED(
        result.layout() == c10::kStrided && !result.is_nested() && !result.is_quantized(),
        op_.operator_name(),
        " returns a sparse, nested or quantized tensor, which the emulated card does not have.");
    if (result.storage().use_count() > 1) {
      for (const auto& loan : loans_) {
        if (loan.host.is_alias_of(result)) return with_storage(result, loan.device.storage());
      }
    }
    at::Tensor adopted = on_device(result);
    loans_.push_back({adopted, result, false});  // Another result may share its storage.
    return adopted;
  }

  const c10::OperatorHandle& op_;
  c10::SmallVector<Loan, 8> loans_;
  bool results_on_device_ = true;
};

}  // namespace emulator
