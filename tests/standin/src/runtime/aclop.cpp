// The older aclop interface, to which torch_npu turns when an aclnn function is missing. Its
// options are accepted, and its ops are refused.
#include <cstring>
#include <stdexcept>

#include "runtime/status.h"

namespace standin {
namespace {

// The only option that torch_npu reads is JIT compilation, and "disable" selects aclnn.
constexpr char kOptionValue[] = "disable";

}  // namespace

extern "C" {

int32_t aclSetCompileopt(int /*option*/, const char* /*value*/) { return kSuccess; }

size_t aclGetCompileoptSize(int /*option*/) { return sizeof(kOptionValue); }

int32_t aclGetCompileopt(int /*option*/, char* value, size_t size) {
  std::strncpy(value, kOptionValue, size);
  return kSuccess;
}

// Every aclop starts here, on the calling thread. Throwing gives Python an ordinary error, where
// a status from the launch would leave torch_npu's task queue unusable.
void* aclCreateTensorDesc() {
  throw std::runtime_error(
      "[stand-in] this op needs an aclnn function that the stand-in lacks; "
      "run as an Ascend 950 to learn its name");
}

}  // extern "C"
}  // namespace standin
