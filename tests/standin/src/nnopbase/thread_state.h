// What torch_npu sets on the thread for one of its ops: a cache key, and a pool for descriptors.
#pragma once

namespace standin {

// Spans a phase 1. torch_npu clears the state only after an op that succeeded, and CANN would file
// the next executor under the key that was left. The stand-in refuses that phase 1 instead.
class ThreadStateCheck {
 public:
  ThreadStateCheck();
  ~ThreadStateCheck();
};

}  // namespace standin
