// One call of an aclnn function, from its descriptors to its launch.
#pragma once

#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include "cann.h"

namespace cann_npu {

// An aclnn function, as one of our ops uses it.
struct Function {
  Cann cann;
  std::string op;
  std::string name;
  void* phase_one;
  void* phase_two;
  // For torch_npu's profiler and error messages.
  std::string label = "cann::" + op + "/" + name;
};

// A strided view of a storage, counted in elements.
struct TensorView {
  int64_t storage_size;
  int64_t offset;
  int32_t dtype;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
};

// Phase 1's arguments, without the two results. Addresses are apart, so that these can be reused.
using Arguments = std::vector<
    std::variant<int64_t, std::string, std::vector<int64_t>, TensorView, std::vector<TensorView>>>;
// The storage of each TensorView among them, in order.
using Addresses = std::vector<void*>;

// Owns every handle that it makes, and frees them however the call ends. It holds no Python object,
// since torch_npu's queue may run and destroy it on a thread of its own.
class Call {
 public:
  Call(std::shared_ptr<const Function> function, std::thread::id caller)
      : function_(std::move(function)), cann_(function_->cann), caller_(caller) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { release(); }

  // Phase 1. Returns the workspace size in bytes.
  uint64_t plan(const Arguments& arguments, const Addresses& addresses);
  // Phase 2, which may run on another thread.
  void launch(void* workspace, Handle stream);

 private:
  // Each gives what phase 1 takes for an argument.
  int64_t pass(int64_t value) { return value; }
  int64_t pass(const std::string& text);
  int64_t pass(const std::vector<int64_t>& values);
  int64_t pass(const TensorView& view);
  int64_t pass(const std::vector<TensorView>& views);

  Handle create_tensor(const TensorView& view);
  Handle own(Handle handle, Destructor destroy, const char* constructor);
  void release();
  CannError error(const std::string& problem) const;

  const std::shared_ptr<const Function> function_;
  const Cann& cann_;
  const std::thread::id caller_;

  Addresses::const_iterator next_address_;
  std::vector<std::pair<Handle, Destructor>> handles_;
  Handle executor_ = nullptr;
  uint64_t workspace_size_ = 0;
};

}  // namespace cann_npu
