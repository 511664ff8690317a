// Repeating a launch for arguments whose layouts were seen before. See npu/replay.py.
#pragma once

#include "launcher.h"

namespace cann_npu {

struct Result {
  Reference like;  // An empty tensor of its dtype and device.
  std::vector<int64_t> sizes;
};

// What to do for a call whose arguments have certain layouts.
struct Plan {
  static constexpr char kName[] = "torch_cann_ops.npu._bridge.Plan";

  Reference launcher;
  std::shared_ptr<const Arguments> arguments;
  // For each descriptor: its tensor's position among the inputs and results, and how many bytes
  // before that tensor's first element the descriptor's storage starts.
  std::vector<int64_t> owners, offsets;
  std::vector<Result> results;
  bool returns_list;
  bool deferred;
};

// An op's kernel, which follows a plan if there is one.
struct Replayer {
  static constexpr char kName[] = "torch_cann_ops.npu._bridge.Replayer";

  PyObject* call(PyObject* args, PyObject* kwargs) const;

  Reference kernel, learn, plans, is_watched;
};

// Until this is called, a Replayer only calls its kernel.
void connect_tensors(const TensorFunctions& functions, PyObject* objects);

}  // namespace cann_npu
