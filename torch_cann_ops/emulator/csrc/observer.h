// Asks a Python function about each new kind of call, remembers its answer, and counts.
#pragma once

#include <string>
#include <unordered_map>

#include "python.h"

namespace emulator {

// All that can decide how a call runs on a card: the op, each tensor's dtype, place and geometry,
// and the other arguments' values. An observer may also ask whether autograd records the call.
class CallKey {
 public:
  CallKey(const c10::OperatorHandle& op, Arguments arguments) {
    bytes.reserve(256);
    append(&op.schema());
    for (const auto& value : arguments) add(value);
  }

  std::string bytes;

 private:
  template <typename... T>
  void append(T... fields) {
    (bytes.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
  }

  void add(const at::Tensor& tensor) {
    if (is_wrapped_number(tensor)) return add(c10::IValue(tensor.item()));
    const bool pinned = tensor.is_cpu() && PinnedAllocator::get().holds(tensor.storage().data());
    append('T', tensor.scalar_type(), tensor.device().type(), tensor.device().index(), pinned,
           tensor.requires_grad() && at::GradMode::is_enabled(), tensor.dim());
    for (const int64_t size : tensor.sizes()) append(size);
    for (const int64_t stride : tensor.strides()) append(stride);
  }

  void add(const c10::IValue& value) {
    if (value.isTensor() && value.toTensor().defined()) {
      add(value.toTensor());
    } else if (value.isInt()) {
      append('i', value.toInt());
    } else if (value.isBool()) {
      append('b', value.toBool());
    } else if (value.isDouble()) {
      append('f', value.toDouble());
    } else if (value.isComplexDouble()) {
      append('c', value.toComplexDouble());
    } else if (value.isDevice()) {
      append('d', value.toDevice().type(), value.toDevice().index());
    } else if (value.isString()) {
      append('s', value.toStringRef().size());
      bytes += value.toStringRef();
    } else if (value.isList()) {
      append('[', value.toListRef().size());
      for (const auto& item : value.toListRef()) add(item);
    } else {
      append('-');
    }
  }
};

// Set while an op runs that Python has shown to the observer whole. Its parts are still captured.
inline thread_local bool is_unobserved = false;

class Observer {
 public:
  // The caller holds the GIL.
  void set(py::object function) {
    function_ = std::move(function);
    is_set_ = !function_.is_none();
    const std::lock_guard lock(mutex_);
    forget();
  }

  void see(const c10::OperatorHandle& op, Arguments arguments) {
    if (!is_set_ || is_unobserved) return;
    CallKey key(op, arguments);
    if (count_if_known(key.bytes)) return;
    const py::gil_scoped_acquire gil;
    const py::object function = function_;
    if (function.is_none()) return;
    const py::object answer = show(function, op, arguments);
    if (!answer.is_none() && function.is(function_)) {
      remember(std::move(key.bytes), answer.cast<uint8_t>());
    }
  }

  // The caller holds the GIL.
  void count_into(const py::buffer& counters) {
    py::buffer_info buffer = counters.request(/*writable=*/true);
    TORCH_CHECK_TYPE(buffer.item_type_is_equivalent_to<int64_t>(), "counters must be int64");
    const std::lock_guard lock(mutex_);
    std::swap(counters_, buffer);
  }

 private:
  static constexpr size_t kMaxKeyBytes = 4 << 20;

  bool count_if_known(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto known = tallies_.find(key);
    if (known == tallies_.end()) return false;
    count(known->second);
    return true;
  }

  void remember(std::string key, uint8_t tally) {
    const std::lock_guard lock(mutex_);
    if (key_bytes_ > kMaxKeyBytes) forget();
    key_bytes_ += key.capacity();
    tallies_.emplace(std::move(key), tally);
    count(tally);
  }

  void count(uint8_t tally) {
    if (tally < counters_.size) ++static_cast<int64_t*>(counters_.ptr)[tally];
  }

  void forget() {
    tallies_.clear();
    key_bytes_ = 0;
  }

  py::object function_;  // Guarded by the GIL.
  std::atomic<bool> is_set_{false};
  std::mutex mutex_;  // Never held while the GIL is awaited.
  std::unordered_map<std::string, uint8_t> tallies_;
  size_t key_bytes_ = 0;
  py::buffer_info counters_;
};

inline auto& observer = *new Observer;

}  // namespace emulator
