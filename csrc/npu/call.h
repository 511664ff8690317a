// One call of an aclnn function, from its descriptors to its launch.
#pragma once

#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "cann.h"

namespace cann_npu {

// A strided view of device memory. All but `storage` count elements.
struct TensorView {
  void* storage;
  int64_t storage_size;
  int64_t offset;
  int32_t dtype;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
};

// Owns every handle that it makes, and frees them however the call ends. It holds no Python object,
// since torch_npu's queue may run and destroy it on a thread of its own.
class Call {
 public:
  // Phase 1's arguments, the two results included.
  static constexpr size_t kMaxArguments = 24;

  Call(const Cann& cann, std::string op, std::string function, void* phase_one, void* phase_two);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { release(); }

  // Each appends an argument for phase 1.
  void add_integer(int64_t value);
  void add_string(const char* text);  // Must outlive `plan`.
  void add_int_array(const std::vector<int64_t>& values);
  void add_tensor(const TensorView& view);
  void add_tensor_list(const std::vector<TensorView>& views);

  // Phase 1. Returns the workspace size in bytes.
  uint64_t plan();
  // Phase 2, which may run on another thread.
  void launch(void* workspace, Handle stream);

  // For torch_npu's profiler and error messages: "cann::argmin/aclnnArgMin".
  std::string name() const { return "cann::" + op_ + "/" + function_; }

 private:
  Handle create_tensor(const TensorView& view);
  Handle own(Handle handle, Destructor destroy, const char* constructor);
  void add_pointer(const void* pointer);
  void release();
  CannError error(const std::string& problem) const;

  const Cann cann_;
  const std::string op_;
  const std::string function_;
  void* const phase_one_;
  void* const phase_two_;
  const std::thread::id caller_ = std::this_thread::get_id();

  std::vector<int64_t> arguments_;
  std::vector<std::pair<Handle, Destructor>> handles_;
  Handle executor_ = nullptr;
  uint64_t workspace_size_ = 0;
};

}  // namespace cann_npu
