// The part of CANN's C interface that a launch needs, declared here so that no CANN header is.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace cann_npu {

using Status = int32_t;
// An aclTensor, aclIntArray, aclTensorList, aclOpExecutor or aclrtStream.
using Handle = void*;
using Destructor = Status (*)(Handle);

inline constexpr Status kSuccess = 0;
inline constexpr int32_t kFormatNd = 2;

// The functions that every launch shares, in the order in which `launcher` takes their addresses.
struct Cann {
  Handle (*create_tensor)(const int64_t* sizes, uint64_t rank, int32_t dtype,
                          const int64_t* strides, int64_t offset, int32_t format,
                          const int64_t* storage_sizes, uint64_t storage_rank, void* storage);
  Handle (*create_int_array)(const int64_t* values, uint64_t count);
  Handle (*create_tensor_list)(const Handle* tensors, uint64_t count);
  Destructor destroy_tensor;
  Destructor destroy_int_array;
  Destructor destroy_tensor_list;
  Destructor destroy_executor;  // Null if this CANN lacks it.
  const char* (*take_error_message)();
  // Each is null if this CANN lacks it.
  void (*forget_cache_key)();
  void (*leave_memory_pool)(void*, bool);
};

struct CannError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// "161002 (ACLNN_ERR_PARAM_INVALID)", or the number alone if it has no known name.
std::string describe_status(Status status);

}  // namespace cann_npu
