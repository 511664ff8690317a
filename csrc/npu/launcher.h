// The one way in which an aclnn function is launched.
#pragma once

#include "call.h"
#include "task_queue.h"
#include "tensors.h"

namespace cann_npu {

// From Python's form, which _bridge.pyi describes. Appends each descriptor's address.
Arguments to_arguments(PyObject* sequence, Addresses& addresses);

// Launches on the current device and stream. The caller holds the GIL.
struct Launcher {
  static constexpr char kName[] = "torch_cann_ops.npu._bridge.Launcher";

  // Plans on this thread, so that a refusal by CANN is raised at once.
  void launch(const Arguments& arguments, const Addresses& addresses) const;
  // Leaves both phases to the queue, as torch_npu's ops do under TASK_QUEUE_ENABLE=2.
  void defer(std::shared_ptr<const Arguments> arguments, Addresses addresses,
             const TensorFunctions& tensors) const;

  bool is_queued() const { return queue.run != nullptr; }

  std::shared_ptr<const Function> function;
  TaskQueue queue;
  Reference allocate, free, drained_stream;
};

}  // namespace cann_npu
