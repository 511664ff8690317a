// torch_npu's task queue, reached through three C++ symbols of libtorch_npu.so.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "cann.h"

namespace cann_npu {

// Whether this build lays out std::string and std::function as torch_npu does.
#if defined(_GLIBCXX_USE_CXX11_ABI) && _GLIBCXX_USE_CXX11_ABI
inline constexpr bool kCanUseTaskQueue = true;
#else
inline constexpr bool kCanUseTaskQueue = false;
#endif

// Mirrors c10_npu::NPUStream, whose destructor makes functions return it through memory.
struct NpuStream {
  ~NpuStream() {}
  int64_t device_and_id[2];
};

// In the order in which `launcher` takes their addresses.
struct TaskQueue {
  void (*run)(const std::string& name, const std::function<int()>& task, bool synchronize);
  NpuStream (*current_stream)(int8_t device);
  Handle (*raw_stream)(const NpuStream* stream, bool drain_queue);

  // The current device's current stream, without waiting for the queue.
  Handle stream() const {
    const NpuStream current = current_stream(-1);
    return raw_stream(&current, false);
  }

  // Runs the task on the current device, after everything that is already queued. The caller must
  // not hold the GIL, which torch_npu would lose if the task threw.
  template <typename Task>
  void submit(const std::string& name, Task task) const {
    run(name, [task = std::move(task)] { return task(), 0; }, false);
  }
};

}  // namespace cann_npu
