// Devices, streams and events. Work runs at once, so a stream is only a number.
#pragma once

#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <array>
#include <atomic>
#include <chrono>

namespace emulator {

constexpr auto kNpu = c10::DeviceType::PrivateUse1;
constexpr int kMaxDevices = 64;

inline c10::DeviceIndex device_count = 0;
inline thread_local c10::DeviceIndex current_device = 0;
inline thread_local std::array<c10::StreamId, kMaxDevices> current_streams{};

// Defined in capture.h.
inline bool is_capturing();
inline void refuse_wait_in_capture(const char* name);

// The device that an index names; -1 names the current one.
inline c10::DeviceIndex checked_index(int64_t index) {
  if (index == -1) index = current_device;
  TORCH_CHECK(index >= 0 && index < device_count, "Invalid device npu:", index,
              ": the emulated card has ", int{device_count},
              device_count == 1 ? " device" : " devices",
              ". Ask for more with `run --devices N` or emulate(devices=N).");
  return static_cast<c10::DeviceIndex>(index);
}

inline c10::Device npu(int64_t index = -1) { return {kNpu, checked_index(index)}; }

// Methods that only some versions of PyTorch declare are not marked `override`.
class Guard final : public c10::impl::DeviceGuardImplInterface {
  using Clock = std::chrono::steady_clock;

 public:
  c10::DeviceType type() const override { return kNpu; }
  c10::DeviceIndex deviceCount() const noexcept override { return device_count; }
  c10::Device getDevice() const override { return npu(); }
  void setDevice(c10::Device device) const override {
    current_device = checked_index(device.index());
  }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.has_index()) current_device = device.index();
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    const auto previous = npu();
    setDevice(device);
    return previous;
  }
  void synchronizeDevice(c10::DeviceIndex) const override { refuse_wait_in_capture("synchronize"); }

  c10::Stream getStream(c10::Device device) const noexcept override {
    const auto index = device.has_index() ? device.index() : current_device;
    const auto id = index < device_count ? current_streams[index] : 0;
    return c10::Stream(c10::Stream::UNSAFE, {kNpu, index}, id);
  }
  c10::Stream getDefaultStream(c10::Device device) const override {
    return c10::Stream(c10::Stream::DEFAULT, npu(device.index()));
  }
  c10::Stream getNewStream(c10::Device device, int) const override {
    static std::atomic<c10::StreamId> last{0};
    return c10::Stream(c10::Stream::UNSAFE, npu(device.index()), ++last);
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool) const override {
    return getNewStream(device, 0);
  }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override {
    const auto previous = getStream(stream.device());
    if (previous.device_index() < device_count) {
      current_streams[previous.device_index()] = stream.id();
    }
    return previous;
  }
  bool queryStream(const c10::Stream&) const override { return true; }
  void synchronizeStream(const c10::Stream&) const override {
    refuse_wait_in_capture("Stream.synchronize");
  }
  bool isStreamCapturing(const c10::Stream&) const { return is_capturing(); }

  // An event is the time at which it was recorded.
  void record(void** event, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {
    if (*event == nullptr) *event = new Clock::time_point;
    time_of(*event) = Clock::now();
  }
  void destroyEvent(void* event, c10::DeviceIndex) const noexcept override {
    delete static_cast<Clock::time_point*>(event);
  }
  void block(void*, const c10::Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
  void synchronizeEvent(void*) const override { refuse_wait_in_capture("Event.synchronize"); }
  double elapsedTime(void* start, void* end, c10::DeviceIndex) const override {
    TORCH_CHECK(start && end, "Both events must be recorded before calculating elapsed time.");
    return std::chrono::duration<double, std::milli>(time_of(end) - time_of(start)).count();
  }

 private:
  static Clock::time_point& time_of(void* event) { return *static_cast<Clock::time_point*>(event); }
};

}  // namespace emulator
