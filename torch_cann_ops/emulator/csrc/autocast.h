// Autocast's policies as one boxed kernel. Which op has which is data, in autocast.py.
#pragma once

#include "host.h"

// Declared here because ATen/autocast_mode.h includes every op, which doubles the build's time.
namespace at::autocast {
TORCH_API ScalarType get_autocast_dtype(DeviceType device_type);
TORCH_API Tensor cached_cast(ScalarType to_type, const Tensor& arg, DeviceType device_type);
}  // namespace at::autocast

namespace emulator {

enum class Policy { kLowerPrecision, kFloat32, kFloat32Result, kWidest };

struct Autocast final : c10::OperatorKernel {
  explicit Autocast(Policy policy) : policy(policy) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, Stack* stack) const {
    const c10::impl::ExcludeDispatchKeyGuard once(c10::DispatchKey::AutocastPrivateUse1);
    const size_t count = op.schema().arguments().size();
    c10::IValue* arguments = top(*stack, count);
    if (policy == Policy::kFloat32Result) {
      auto& dtype = arguments[op.schema().argumentIndexWithName("dtype").value()];
      if (dtype.isNone() && is_eligible(arguments[0].toTensor())) dtype = c10::kFloat;
    } else {
      const auto dtype = operand_dtype(torch::jit::last(*stack, count));
      for (size_t i = 0; i < count; ++i) {
        replace_tensors(arguments[i], [&](const at::Tensor& tensor) {
          return at::autocast::cached_cast(dtype, tensor, kNpu);
        });
      }
    }
    op.callBoxed(stack);
  }

  static bool is_eligible(const at::Tensor& tensor) {
    return tensor.is_privateuseone() && tensor.is_floating_point() &&
           tensor.scalar_type() != c10::kDouble;
  }

  c10::ScalarType operand_dtype(c10::ArrayRef<c10::IValue> arguments) const {
    if (policy == Policy::kFloat32) return c10::kFloat;
    auto dtype = at::autocast::get_autocast_dtype(kNpu);
    if (policy == Policy::kLowerPrecision) return dtype;
    for (const auto& argument : arguments) {
      for_each_tensor(argument, [&](const at::Tensor& tensor) {
        if (is_eligible(tensor) && tensor.scalar_type() != dtype) dtype = c10::kFloat;
      });
    }
    return dtype;
  }

  const Policy policy;
};

}  // namespace emulator
