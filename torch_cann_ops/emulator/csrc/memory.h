// Device memory, which is a CPU storage under another name, and pinned memory.
#pragma once

#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/Storage.h>
#include <torch/version.h>

#include <cstring>
#include <map>
#include <mutex>

#include "devices.h"

namespace emulator {

struct Usage {
  std::atomic<int64_t> live{0};
  std::atomic<int64_t> peak{0};

  void add(int64_t bytes) {
    const int64_t now = live += bytes;
    for (int64_t seen = peak; now > seen && !peak.compare_exchange_weak(seen, now);) {
    }
  }
  void reset_peak() { peak = live.load(); }
};

inline std::array<Usage, kMaxDevices> usage;
inline int64_t device_capacity = 0;  // Reported, and never enforced.

// What a device pointer owns.
struct Block {
  c10::Storage host;
  int64_t bytes;
  c10::DeviceIndex device;

  static void release(void* context) {
    const auto* block = static_cast<Block*>(context);
    usage[block->device].add(-block->bytes);
    delete block;
  }
};

inline c10::DataPtr device_pointer(c10::Storage host, c10::Device device) {
  void* data = const_cast<void*>(host.data());
  const auto bytes = static_cast<int64_t>(host.nbytes());
  usage[device.index()].add(bytes);
  return {data, new Block{std::move(host), bytes, device.index()}, &Block::release, device};
}

inline c10::Storage new_host_storage(size_t bytes) {
  return c10::Storage(c10::Storage::use_byte_size_t(), bytes, c10::GetCPUAllocator(),
                      /*resizable=*/true);
}

// A CPU storage of fixed size over the memory of `owner`, which it keeps alive.
inline c10::Storage borrow(const c10::Storage& owner) {
  c10::DataPtr data(
      const_cast<void*>(owner.data()), new c10::Storage(owner),
      [](void* context) { delete static_cast<c10::Storage*>(context); }, c10::kCPU);
  return {c10::Storage::use_byte_size_t(), owner.nbytes(), std::move(data)};
}

// The CPU storage behind a device storage. A slice of a storage has none, and borrows.
inline c10::Storage host_storage(const c10::Storage& storage) {
  const auto* block = storage.data_ptr().cast_context<Block>(&Block::release);
  return block ? block->host : borrow(storage);
}

// Makes `storage` point at `host` again after a CPU kernel has grown it.
inline void follow(const c10::Storage& storage, const c10::Storage& host) {
  if (storage.data() == host.data() && storage.nbytes() == host.nbytes()) return;
  storage.set_data_ptr_noswap(device_pointer(host, storage.device()));
  storage.set_nbytes(host.nbytes());
}

inline void resize_storage(const c10::Storage& storage, size_t bytes) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  const auto host = new_host_storage(bytes);
  if (const size_t kept = std::min(bytes, storage.nbytes())) {
    std::memcpy(host.mutable_data(), storage.data(), kept);
  }
  follow(storage, host);
}

// From 2.9, torch.accelerator reads the counters from the allocator.
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 9
struct CountingAllocator : c10::DeviceAllocator {
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t) override {}
  void recordStream(const c10::DataPtr&, c10::Stream) override {}
  void resetAccumulatedStats(c10::DeviceIndex) override {}
  void resetPeakStats(c10::DeviceIndex index) override { usage[checked_index(index)].reset_peak(); }
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex index) override {
    c10::CachingDeviceAllocator::DeviceStats stats;
    const Usage& used = usage[checked_index(index)];
    for (auto* bytes : {&stats.allocated_bytes, &stats.reserved_bytes, &stats.active_bytes,
                        &stats.requested_bytes}) {
      bytes->front().current = used.live;
      bytes->front().peak = used.peak;
    }
    return stats;
  }
  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex index) {
    const int64_t live = usage[checked_index(index)].live;
    return {std::max<int64_t>(device_capacity - live, 0), device_capacity};
  }
};
#else
using CountingAllocator = c10::Allocator;
#endif

struct DeviceAllocator final : CountingAllocator {
  c10::DataPtr allocate(size_t bytes) override {
    return device_pointer(new_host_storage(bytes), npu());
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

// Allocators are never destroyed, since tensors can outlive static objects.
inline auto* const device_allocator = new DeviceAllocator;

// Pinned memory is ordinary memory whose addresses are remembered.
class PinnedAllocator final : public c10::Allocator {
 public:
  static PinnedAllocator& get() {
    static auto* const instance = new PinnedAllocator;
    return *instance;
  }
  c10::DataPtr allocate(size_t bytes) override {
    bytes = std::max<size_t>(bytes, 1);
    auto* data = static_cast<char*>(c10::GetDefaultCPUAllocator()->raw_allocate(bytes));
    const std::lock_guard lock(mutex_);
    ends_[data] = data + bytes;
    return {data, data, &release, c10::kCPU};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
  bool holds(const void* data) {
    const auto* address = static_cast<const char*>(data);
    const std::lock_guard lock(mutex_);
    const auto next = ends_.upper_bound(address);
    return next != ends_.begin() && address < std::prev(next)->second;
  }

 private:
  static void release(void* data) {
    {
      const std::lock_guard lock(get().mutex_);
      get().ends_.erase(static_cast<char*>(data));
    }
    c10::GetDefaultCPUAllocator()->raw_deallocate(data);
  }

  std::mutex mutex_;
  std::map<const char*, const char*> ends_;
};

}  // namespace emulator
