#include "runtime/status.h"

#include <utility>

namespace standin {
namespace {

thread_local std::string pending_message;
thread_local std::string delivered_message;

}  // namespace

std::recursive_mutex& Lock() {
  static auto& lock = Immortal<std::recursive_mutex>();
  return lock;
}

int32_t Fail(int32_t status, const char* function, const std::string& message) {
  pending_message = std::string("[stand-in] ") + function + ": " + message;
  return status;
}

extern "C" const char* aclGetRecentErrMsg() {
  delivered_message = std::exchange(pending_message, {});
  return delivered_message.empty() ? nullptr : delivered_message.c_str();
}

}  // namespace standin
