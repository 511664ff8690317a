// Temporary buffers.
#pragma once

#include <cstdint>
#include <memory>

#include "simd.h"

namespace cann_cpu {

// Uninitialised memory that starts on a cache line.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : bytes_(count > 0 ? new char[count * sizeof(T) + kCacheLine] : nullptr) {}

  T* get() const {
    return reinterpret_cast<T*>(bytes_.get() + -uintptr_t(bytes_.get()) % kCacheLine);
  }

 private:
  std::unique_ptr<char[]> bytes_;
};

}  // namespace cann_cpu
