// A device's random number generator. Its state is a seed and an offset, as on a card, and each
// call draws from a CPU generator that is made from the two.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>

#include <cstring>
#include <vector>

#include "devices.h"

namespace emulator {

class Generator final : public c10::GeneratorImpl {
 public:
  explicit Generator(c10::Device device)
      : GeneratorImpl(device, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}

  static c10::DeviceType device_type() { return kNpu; }
  void set_current_seed(uint64_t seed) override { state_ = {seed, 0}; }
  uint64_t current_seed() const override { return state_.seed; }
  uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom(/*is_cuda=*/true));
    return state_.seed;
  }
  void set_offset(uint64_t offset) override { state_.offset = offset; }
  uint64_t get_offset() const override { return state_.offset; }

  void set_state(const c10::TensorImpl& state) override {
    at::detail::check_rng_state(state);
    TORCH_CHECK(state.numel() == sizeof state_, "RNG state is wrong size: it has ", state.numel(),
                " bytes, and an NPU generator's has ", sizeof state_);
    std::memcpy(&state_, state.data(), sizeof state_);
  }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const auto state = at::detail::empty_cpu({int64_t{sizeof state_}}, c10::kByte);
    std::memcpy(state.mutable_data_ptr(), &state_, sizeof state_);
    return state.getIntrusivePtr();
  }

  // The CPU's engine takes 32 bits of a seed. An odd multiplier gives each offset its own.
  at::Generator next_host_generator() {
    const std::lock_guard lock(mutex_);
    const uint64_t calls = std::exchange(state_.offset, state_.offset + kStep) / kStep;
    return at::detail::createCPUGenerator((state_.seed ^ state_.seed >> 32) + calls * 0x9E3779B9);
  }

 private:
  static constexpr uint64_t kStep = 4;  // Philox offsets are multiples of 4.

  Generator* clone_impl() const override {
    auto* copy = new Generator(device());
    copy->state_ = state_;
    return copy;
  }

  struct {
    uint64_t seed = c10::default_rng_seed_val;
    uint64_t offset = 0;
  } state_;
};

inline at::Generator new_generator(int64_t index) {
  return at::make_generator<Generator>(npu(index));
}

inline auto& default_generators = *new std::vector<at::Generator>;

inline const at::Generator& default_generator(int64_t index = -1) {
  return default_generators[checked_index(index)];
}

// What a CPU kernel is given for an op's `generator` argument.
inline at::Generator host_generator(const std::optional<at::Generator>& generator) {
  return at::get_generator_or_default<Generator>(generator, default_generator())
      ->next_host_generator();
}

}  // namespace emulator
