// Tensors without Python: through PyTorch's stable C interface, and torch_npu's exports.
#pragma once

#include "cann.h"
#include "capi.h"

namespace cann_npu {

// Mirrors at::Tensor, which is one pointer and is returned through memory. It owns nothing.
struct Tensor {
  ~Tensor() {}
  void* impl;
};

// Mirrors c10::IntArrayRef.
struct Sizes {
  const int64_t* values;
  size_t count;
};

// In the order in which `connect_tensors` takes their addresses.
struct TensorFunctions {
  template <typename Value>
  using Getter = int32_t (*)(const Tensor*, Value*);

  Getter<int32_t> device_type, device_index, dtype;
  Getter<int64_t> rank, offset, storage_bytes;
  Getter<const int64_t*> sizes, strides;
  Getter<void*> data;
  int32_t (*reinterpret)(const Tensor*, int64_t rank, const int64_t* sizes, const int64_t* strides,
                         int64_t offset, Tensor** view);
  int32_t (*delete_tensor)(Tensor*);
  int32_t (*npu_device_type)();
  PyObject* (*to_python)(const Tensor*);

  int8_t (*current_device)();
  int64_t (*storage_format)(const Tensor*);
  Tensor (*allocate_like)(const Tensor* dtype_and_device, Sizes sizes);
  Tensor (*allocate_workspace)(uint64_t bytes, Handle stream);
};

using OwnedTensor = std::unique_ptr<Tensor, decltype(TensorFunctions::delete_tensor)>;

inline void check(int32_t failed) {
  if (failed)
    throw std::runtime_error("a function of PyTorch's C interface failed, and logged why");
}

template <typename Value>
Value get(TensorFunctions::Getter<Value> getter, const Tensor& tensor) {
  Value value;
  check(getter(&tensor, &value));
  return value;
}

}  // namespace cann_npu
