// Tensors without Python: through PyTorch's stable C interface, and torch_npu's exports.
#pragma once

#include "../common/layouts.h"
#include "cann.h"

namespace cann_npu {

using namespace cann_common;

// Mirrors c10::IntArrayRef.
struct Sizes {
  const int64_t* values;
  size_t count;
};

// In the order in which `connect_tensors` takes their addresses.
struct TensorFunctions {
  Getters getters;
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

}  // namespace cann_npu
