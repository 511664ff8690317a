// Status codes, and the exception that carries one to the C boundary.
#pragma once

#include <cstdint>
#include <exception>
#include <mutex>
#include <string>

namespace standin {

enum Status : int32_t {
  kSuccess = 0,
  kRuntimeInvalidParameter = 107000,
  kInvalidDevice = 107001,
  kNoContext = 107002,
  kStreamOfOtherDevice = 107003,
  kStreamCaptured = 107027,
  kStreamNotCaptured = 107029,
  kNullParameter = 161001,
  kInvalidParameter = 161002,
  kNotSupported = 207000,
  kOutOfMemory = 207001,
  kKernelFault = 507015,
  kInternal = 561000,
  kTilingFailed = 561002,
  kKernelNotFound = 561003,
  kInternalNull = 561103,
};

struct Refusal {
  int32_t status;
  std::string message;
};

// A macro, so that the message is built only on failure.
#define REQUIRE(condition, status, message)                      \
  do {                                                           \
    if (!(condition)) throw ::standin::Refusal{status, message}; \
  } while (false)

// One lock guards all the state of the stand-in.
std::recursive_mutex& Lock();

// Stores the calling thread's message for aclGetRecentErrMsg, and returns `status`.
int32_t Fail(int32_t status, const char* function, const std::string& message);

// Runs the body of a C entry point under the lock, and turns what it throws into a status.
template <typename Body>
int32_t Entry(const char* function, Body&& body) {
  const std::lock_guard guard(Lock());
  try {
    body();
    return kSuccess;
  } catch (const Refusal& refusal) {
    return Fail(refusal.status, function, refusal.message);
  } catch (const std::exception& error) {
    return Fail(kInternal, function, error.what());
  }
}

// State that is never destroyed, because torch_npu calls in from its own exit handlers.
template <typename T>
T& Immortal() {
  return *new T();
}

}  // namespace standin
