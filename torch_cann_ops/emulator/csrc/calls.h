// The one place where every call on the device passes.
#pragma once

#include "capture.h"
#include "host.h"
#include "observer.h"

namespace emulator {

// Set while a call runs. The ops that it is made of are not calls of their own.
inline thread_local bool is_inside_call = false;

// torch_npu makes float32 of a cast to float64 that names no device.
inline void replace_double(c10::IValue* arguments) {
  auto& dtype = arguments[1];
  if (dtype.isNone() || dtype.toScalarType() != c10::kDouble) return;
  if (!arguments[2].isNone() || !arguments[3].isNone()) return;
  if (arguments[0].toTensor().scalar_type() == c10::kDouble) return;
  TORCH_WARN_ONCE("Device do not support double dtype now, dtype cast replace with float.");
  dtype = c10::kFloat;
}

struct Kernel final : c10::OperatorKernel {
  // Whether the op launches work on a card. Views and bare allocations do not.
  bool launches = true;
  // Whether its CPU kernel takes device tensors as they are, as one made of other ops does.
  bool is_portable = false;
  // A bit for each argument that may be on another device.
  uint64_t unchecked = 0;
  // Whether an argument that it only reads may be a CPU scalar.
  bool takes_host_scalars = true;
  // An op with the same signature, whose CPU kernel runs instead.
  std::optional<c10::OperatorHandle> substitute;
  // Whether that runs only for a call that the op's own CPU kernel refuses.
  bool tries_own_first = false;
  bool is_cast = false;

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, Stack* stack) const {
    const Arguments arguments = torch::jit::last(*stack, op.schema().arguments().size());
    const Scoped<c10::DeviceIndex> device(current_device, device_of(op, arguments));
    if (!launches || is_inside_call) return run(op, *stack);
    const Scoped<bool> inside(is_inside_call, true);
    observer.see(op, arguments);
    if (capture.is_active()) {
      capture.add(op, *stack, [&] { run(op, *stack); });
    } else {
      run(op, *stack);
    }
  }

 private:
  template <typename T>
  struct Scoped {
    Scoped(T& variable, T value) : variable(variable), saved(std::exchange(variable, value)) {}
    ~Scoped() { variable = saved; }
    T& variable;
    const T saved;
  };

  void run(const c10::OperatorHandle& op, Stack& stack) const {
    if (is_cast) replace_double(top(stack, op.schema().arguments().size()));
    if (tries_own_first) {
      const Stack before = stack;
      try {
        return HostCall(op).run(stack);
      } catch (const c10::Error&) {
        stack = before;
      }
    }
    const auto& owner = substitute ? *substitute : op;
    if (is_portable) return call_cpu_kernel(owner, stack);
    HostCall(owner).run(stack);
  }

  // The device that a call runs on. Its tensors must share it, but for CPU scalars that it reads.
  c10::DeviceIndex device_of(const c10::OperatorHandle& op, Arguments arguments) const {
    std::optional<c10::Device> common, loose, named;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].isDevice()) named = arguments[i].toDevice();
      for_each_tensor(arguments[i], [&](const at::Tensor& tensor) {
        const auto& argument = op.schema().arguments()[i];
        if (!loose && tensor.is_privateuseone()) loose = tensor.device();
        if (i < 64 && (unchecked >> i & 1) && (tensor.is_cpu() || !is_index(argument))) return;
        const bool is_scalar = tensor.is_cpu() && tensor.dim() == 0 && !is_written(argument);
        if (is_scalar && takes_host_scalars) return;
        if (!common) common = tensor.device();
        TORCH_CHECK(tensor.device() == *common,
                    "Expected all tensors to be on the same device, but found at least two "
                    "devices, ",
                    *common, " and ", tensor.device(), "! (when checking argument ",
                    argument.name(), " of ", op.operator_name(), ")");
      });
    }
    for (const auto& device : {named, common, loose}) {
      if (device && device->type() == kNpu) return checked_index(device->index());
    }
    TORCH_CHECK(std::none_of(arguments.begin(), arguments.end(),
                             [](const c10::IValue& value) { return value.isGenerator(); }),
                "Expected a 'cpu' device type for generator but found 'npu'");
    return current_device;
  }

  // An index may be on the CPU, but not on another card.
  static bool is_index(const c10::Argument& argument) { return argument.name() == "indices"; }
};

}  // namespace emulator
