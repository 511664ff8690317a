// The same memory, seen as a CPU tensor and as a device tensor.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <c10/util/FunctionRef.h>

#include "memory.h"

namespace emulator {

inline void copy_geometry(const at::Tensor& from, const at::Tensor& to) {
  to.unsafeGetTensorImpl()->set_sizes_and_strides(from.sizes(), from.strides(),
                                                  from.storage_offset());
}

// A tensor like `tensor` over `storage`, on the storage's device and with no autograd history.
inline at::Tensor with_storage(const at::Tensor& tensor, c10::Storage storage) {
  using Key = c10::DispatchKey;
  c10::DispatchKeySet keys(storage.device_type() == kNpu ? Key::PrivateUse1 : Key::CPU);
  for (const Key bit : {Key::Conjugate, Key::Negative, Key::ZeroTensor}) {
    if (tensor.key_set().has(bit)) keys = keys.add(bit);
  }
  at::Tensor result =
      at::detail::make_tensor_base<c10::TensorImpl>(std::move(storage), keys, tensor.dtype());
  copy_geometry(tensor, result);
  return result;
}

inline at::Tensor on_host(const at::Tensor& tensor) {
  return tensor.is_privateuseone() ? with_storage(tensor, host_storage(tensor.storage())) : tensor;
}

inline at::Tensor on_device(const at::Tensor& tensor) {
  const c10::Storage& host = tensor.storage();
  return with_storage(tensor, {c10::Storage::use_byte_size_t(), host.nbytes(),
                               device_pointer(host, npu()), device_allocator, /*resizable=*/true});
}

inline bool may_hold_tensors(const c10::IValue& value) {
  return value.isTensorList() || value.isOptionalTensorList();
}

// Visits the tensors in an argument or a result.
inline void for_each_tensor(const c10::IValue& value,
                            c10::function_ref<void(const at::Tensor&)> visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) visit(value.toTensor());
  } else if (may_hold_tensors(value)) {
    for (const auto& item : value.toListRef()) for_each_tensor(item, visit);
  }
}

// Replaces them. A list is copied, since the caller may hold it too.
inline void replace_tensors(c10::IValue& value,
                            c10::function_ref<at::Tensor(const at::Tensor&)> replace) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) value = replace(value.toTensor());
  } else if (may_hold_tensors(value)) {
    c10::impl::GenericList list(value.toList().elementType());
    list.reserve(value.toListRef().size());
    for (c10::IValue item : value.toListRef()) {
      replace_tensors(item, replace);
      list.push_back(std::move(item));
    }
    value = std::move(list);
  }
}

}  // namespace emulator
