// Initialisation, device selection and what the chip says about itself.
#include "runtime/device.h"

#include <cstring>
#include <fstream>
#include <iterator>

#include "runtime/settings.h"
#include "runtime/status.h"

namespace standin {
namespace {

constexpr int kNoDevice = -1;
constexpr int kNpuArchAttribute = 601;
constexpr uint32_t kCoreCount = 24;

thread_local int thread_device = kNoDevice;
int default_device = kNoDevice;
bool device_in_use[kDeviceCount];  // The address of an entry serves as that device's context.

void RequireDevice(int64_t device) {
  REQUIRE(device >= 0 && device < kDeviceCount, kInvalidDevice,
          "there is no device " + std::to_string(device));
}

}  // namespace

int CurrentDevice() {
  const int device = thread_device != kNoDevice ? thread_device : default_device;
  REQUIRE(device != kNoDevice, kNoContext, "this thread has no device");
  return device;
}

extern "C" {

int32_t aclInit(const char* config_path) {
  return Entry(__func__, [&] {
    std::ifstream file(config_path != nullptr ? config_path : "");
    const std::string config(std::istreambuf_iterator<char>(file), {});
    if (config.find("default_device") != std::string::npos) default_device = 0;
  });
}

int32_t aclrtGetDeviceCount(uint32_t* count) {
  *count = kDeviceCount;
  return kSuccess;
}

int32_t aclrtSetDevice(int32_t device) {
  return Entry(__func__, [&] {
    RequireDevice(device);
    thread_device = device;
    device_in_use[device] = true;
  });
}

int32_t aclrtGetDevice(int32_t* device) {
  // torch_npu asks often, and expects a thread without a device: no lock and no message.
  const int found = thread_device != kNoDevice ? thread_device : default_device;
  if (found == kNoDevice) return kNoContext;
  *device = found;
  return kSuccess;
}

int32_t aclrtGetCurrentContext(bool** context) {
  return Entry(__func__, [&] { *context = &device_in_use[CurrentDevice()]; });
}

int32_t aclrtSetCurrentContext(bool* context) {
  return aclrtSetDevice(context != nullptr ? context - device_in_use : kNoDevice);
}

int32_t aclrtGetPrimaryCtxState(int32_t device, uint32_t* /*flags*/, int32_t* active) {
  return Entry(__func__, [&] {
    RequireDevice(device);
    *active = device_in_use[device];
  });
}

const char* aclrtGetSocName() { return GetSettings().soc; }

int32_t aclrtGetDeviceInfo(uint32_t device, int attribute, int64_t* value) {
  return Entry(__func__, [&] {
    RequireDevice(device);
    *value = attribute == kNpuArchAttribute ? static_cast<int>(GetSettings().arch) : kCoreCount;
  });
}

int32_t aclGetDeviceCapability(uint32_t /*device*/, int /*kind*/, int64_t* value) {
  *value = kCoreCount;
  return kSuccess;
}

int32_t aclrtGetStreamResLimit(void* /*stream*/, int /*kind*/, uint32_t* value) {
  *value = kCoreCount;
  return kSuccess;
}

int32_t aclrtDeviceCanAccessPeer(int32_t* can_access, int32_t device, int32_t peer) {
  *can_access = device != peer;
  return kSuccess;
}

int32_t aclrtGetSysParamOpt(int /*option*/, int64_t* value) {
  *value = 0;
  return kSuccess;
}

// The result is a struct whose first member is the version string.
int32_t aclsysGetCANNVersion(int /*package*/, char* version) {
  std::strcpy(version, GetSettings().cann_version);
  return kSuccess;
}

}  // extern "C"
}  // namespace standin
