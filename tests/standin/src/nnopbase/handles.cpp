#include "nnopbase/handles.h"

namespace standin {
namespace {

uintptr_t serial_number = 0;
int64_t dead_handle_uses = 0;

}  // namespace

uintptr_t NextSerialNumber() { return ++serial_number; }

void RefuseDeadHandle() {
  ++dead_handle_uses;
  throw Refusal{kInvalidParameter, "a handle was destroyed already, or is of another kind"};
}

extern "C" {

// Fills five counts, in the order of the fields of `Handles` in probes.py.
void standinOpenHandles(int64_t* counts) {
  const std::lock_guard guard(Lock());
  counts[0] = Handles<aclTensor>().Count();
  counts[1] = Handles<aclScalar>().Count();
  counts[2] = Handles<aclIntArray>().Count();
  counts[3] = Handles<aclTensorList>().Count();
  counts[4] = Handles<aclOpExecutor>().Count();
}

int64_t standinDeadHandleUses() {
  const std::lock_guard guard(Lock());
  return dead_handle_uses;
}

}  // extern "C"
}  // namespace standin
