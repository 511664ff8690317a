// The emulated card's native module; _native.pyi describes it. It is built on each user's machine,
// so it is one translation unit, with few of PyTorch's headers.
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <torch/csrc/profiler/stubs/base.h>

#include "autocast.h"
#include "calls.h"

namespace emulator {
namespace {

using Key = c10::DispatchKey;

// Methods that only some versions of PyTorch declare are not marked `override`.
struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const { return true; }
  bool isAvailable() const { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  c10::DeviceIndex deviceCount() const override { return device_count; }
  c10::DeviceIndex getCurrentDevice() const override { return current_device; }
  void setCurrentDevice(c10::DeviceIndex index) const override { exchangeDevice(index); }
  c10::DeviceIndex exchangeDevice(c10::DeviceIndex index) const override {
    return std::exchange(current_device, checked_index(index));
  }
  c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex index) const override {
    return exchangeDevice(index);
  }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex index) const override {
    return default_generator(index);
  }
  at::Generator getNewGenerator(c10::DeviceIndex index) const override {
    return new_generator(index);
  }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &PinnedAllocator::get(); }
  bool isPinnedPtr(const void* data) const override { return PinnedAllocator::get().holds(data); }
  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
    resize_storage(storage, bytes);
  }
};

// To PyTorch's own profiler, work on the device takes no time.
struct NoProfiler final : torch::profiler::impl::ProfilerStubs {
  using Event = torch::profiler::impl::ProfilerVoidEventStub;
  void record(c10::DeviceIndex*, Event*, int64_t*) const override {}
  float elapsed(const Event*, const Event*) const override { return 0; }
  void mark(const char*) const override {}
  void rangePush(const char*) const override {}
  void rangePop() const override {}
  void onEachDevice(std::function<void(int)>) const override {}
  void synchronize() const override {}
};

// Takes "aten::add.Tensor".
c10::OperatorHandle find_op(const std::string& name) {
  const size_t dot = name.find('.');
  const auto overload = dot == std::string::npos ? "" : name.substr(dot + 1);
  return c10::Dispatcher::singleton().findSchemaOrThrow(name.substr(0, dot).c_str(),
                                                        overload.c_str());
}

// A registration lasts as long as its handle, and these are never dropped.
void keep(c10::RegistrationHandleRAII handle) {
  static auto& handles = *new std::vector<c10::RegistrationHandleRAII>;
  handles.push_back(std::move(handle));
}

struct IgnoreWarnings final : c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

template <typename Functor>
void register_boxed(const c10::OperatorHandle& op, Key key, std::unique_ptr<Functor> functor) {
  // A `cann` op has a kernel for a real card, and PyTorch warns when a kernel is replaced.
  IgnoreWarnings ignore;
  const c10::WarningUtils::WarningHandlerGuard quietly(&ignore);
  keep(c10::Dispatcher::singleton().registerImpl(
      op.operator_name(), key, c10::KernelFunction::makeFromBoxedFunctor(std::move(functor)),
      std::nullopt, nullptr, "the emulated card"));
}

void register_fallback(Key key, c10::KernelFunction kernel) {
  auto& dispatcher = c10::Dispatcher::singleton();
  if (dispatcher.hasBackendFallbackForDispatchKey(key)) return;
  keep(dispatcher.registerFallback(key, std::move(kernel), "the emulated card"));
}

void register_kernel(const std::string& name, bool launches, bool portable, bool host_scalars,
                     const std::vector<std::string>& unchecked,
                     const std::optional<std::string>& substitute, bool own_first) {
  const auto op = find_op(name);
  auto kernel = std::make_unique<Kernel>();
  kernel->launches = launches;
  kernel->is_portable = portable;
  kernel->takes_host_scalars = host_scalars;
  kernel->is_cast = name == "aten::_to_copy";
  for (const auto& argument : unchecked) {
    kernel->unchecked |= uint64_t{1} << op.schema().argumentIndexWithName(argument).value();
  }
  if (substitute) kernel->substitute = find_op(*substitute);
  kernel->tries_own_first = own_first;
  register_boxed(op, Key::PrivateUse1, std::move(kernel));
}

void install(int devices, int64_t capacity) {
  TORCH_CHECK_VALUE(devices >= 0 && devices <= kMaxDevices, "devices must be from 0 to ",
                    kMaxDevices, ", but is ", devices);
  device_count = static_cast<c10::DeviceIndex>(devices);
  device_capacity = capacity;
  for (int index = 0; index < devices; ++index) {
    default_generators.push_back(new_generator(index));
    default_generators.back().seed();
  }
  c10::impl::DeviceGuardImplRegistrar(kNpu, new Guard);
  c10::SetAllocator(kNpu, device_allocator);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  torch::profiler::impl::registerPrivateUse1Methods(new NoProfiler);
  register_fallback(Key::PrivateUse1,
                    c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<Kernel>()));
  register_fallback(Key::AutogradPrivateUse1, c10::KernelFunction::makeFallthrough());
  register_fallback(Key::AutocastPrivateUse1, c10::KernelFunction::makeFallthrough());
}

at::Tensor host_view(const at::Tensor& tensor) {
  if (!tensor.is_privateuseone()) return tensor;
  return with_storage(tensor, borrow(host_storage(tensor.storage())));
}

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  using py::literals::operator""_a;
  module.attr("MAX_DEVICES") = kMaxDevices;
  module.def("install", install);
  module.def("register_kernel", register_kernel, "name"_a, py::kw_only(), "launches"_a = true,
             "portable"_a = false, "host_scalars"_a = true, "unchecked"_a = py::tuple(),
             "substitute"_a = py::none(), "own_first"_a = false);
  module.def("register_autocast", [](const std::string& name, int policy) {
    register_boxed(find_op(name), Key::AutocastPrivateUse1,
                   std::make_unique<Autocast>(static_cast<Policy>(policy)));
  });

  module.def("device_count", []() -> int64_t { return device_count; });
  module.def("current_device", []() -> int64_t { return current_device; });
  module.def("set_device", [](int64_t index) { current_device = checked_index(index); });
  module.def("current_stream", [](int64_t index) { return current_streams[checked_index(index)]; });
  module.def("set_stream",
             [](int64_t index, int64_t stream) { current_streams[checked_index(index)] = stream; });

  module.def("memory_allocated", [](int64_t i) { return usage[checked_index(i)].live.load(); });
  module.def("max_memory_allocated", [](int64_t i) { return usage[checked_index(i)].peak.load(); });
  module.def("reset_peak_memory", [](int64_t i) { usage[checked_index(i)].reset_peak(); });
  module.def("host_view", host_view);
  module.def("adopt", on_device);

  module.def("default_generator", [](int64_t index) { return default_generator(index); });
  module.def("host_generator", [] { return host_generator(std::nullopt); });

  module.def("set_observer", [](py::object function) { observer.set(std::move(function)); });
  module.def("set_unobserved", [](bool value) { return std::exchange(is_unobserved, value); });
  module.def("count_into", [](const py::buffer& counters) { observer.count_into(counters); });

  module.def("is_capturing", is_capturing);
  module.def("refuse_wait_in_capture", refuse_wait_in_capture);
  module.def("begin_capture",
             [](py::object check, py::list calls) { capture.begin(check, calls); });
  module.def("end_capture", [] { capture.end(); });
}

}  // namespace emulator
