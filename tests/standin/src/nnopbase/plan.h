// aclnn's two phases. Phase 1 fills a Plan, which is the executor; phase 2 launches it.
#pragma once

#include <optional>

#include "nnopbase/descriptors.h"
#include "runtime/status.h"
#include "runtime/streams.h"

namespace standin {

inline constexpr int64_t kMaxRank = 8;

enum class Core { kAiCore, kAiCpu };

struct InsertedCast {
  Dtype from;
  Dtype to;
  Core core;
};

class Plan {
 public:
  explicit Plan(const char* function) : function(function) {}

  // Each returns what a handle describes. Tensors are checked against the rank limit, their
  // storage and its allocation.
  Tensor Read(const aclTensor* handle);
  std::vector<Tensor> Read(const aclTensorList* handle);
  Shape Read(const aclIntArray* handle);
  Scalar Read(const aclScalar* handle);

  // Refuses if a tensor was destroyed since phase 1, or lives on another device.
  void CheckOperands(int device) const;

  const char* function;
  // That of the main input, before any cast.
  Dtype dtype = kUndefined;
  // Unset if no kernel runs: for an empty input, or a plain memory copy.
  std::optional<Core> core;
  std::vector<InsertedCast> casts;
  uint64_t workspace_bytes = 0;
  Task compute;

 private:
  struct Operand {
    const aclTensor* handle;
    std::optional<int> device;
  };
  std::vector<Operand> operands_;
};

// Refers to the body of a phase 1. A std::function for each of hundreds takes long to compile.
struct PlanFiller {
  template <typename Body>
  PlanFiller(const Body& body)
      : body(&body),
        call([](const void* b, Plan& plan) { (*static_cast<const Body*>(b))(plan); }) {}
  void operator()(Plan& plan) const { call(body, plan); }

  const void* body;
  void (*call)(const void*, Plan&);
};

int32_t RunPhaseOne(const char* function, uint64_t* workspace_bytes, aclOpExecutor** executor,
                    PlanFiller fill);

// `entry_point` tells the log which library the call came through.
int32_t RunPhaseTwo(const char* function, void* entry_point, void* workspace,
                    uint64_t workspace_bytes, aclOpExecutor* executor, Stream* stream);

}  // namespace standin

#define STANDIN_UNPACK(...) __VA_ARGS__

// Defines both phases of an aclnn function. The last argument is the body of phase 1, which sees
// the parameters and a `Plan& plan`.
#define ACLNN(name, parameters, ...)                                                              \
  extern "C" int32_t name##GetWorkspaceSize(STANDIN_UNPACK parameters, uint64_t* bytes,           \
                                            aclOpExecutor** executor) {                           \
    return RunPhaseOne(#name, bytes, executor, [&](Plan& plan) { __VA_ARGS__; });                 \
  }                                                                                               \
  extern "C" int32_t name(void* workspace, uint64_t bytes, aclOpExecutor* executor, Stream* on) { \
    return RunPhaseTwo(#name, reinterpret_cast<void*>(&name), workspace, bytes, executor, on);    \
  }
