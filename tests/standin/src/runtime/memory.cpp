#include "runtime/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "runtime/device.h"
#include "runtime/status.h"
#include "runtime/streams.h"

namespace standin {
namespace {

constexpr size_t kCapacity = size_t{32} << 30;
constexpr size_t kPoisonFileSize = size_t{4} << 20;

enum CopyKind { kHostToHost, kHostToDevice, kDeviceToHost, kDeviceToDevice };

struct Allocation {
  std::byte* twin;
  size_t size;
  int device;
};

auto& allocations = Immortal<std::map<uintptr_t, Allocation>>();

size_t FreeBytes(int device) {
  size_t free = kCapacity;
  for (const auto& [address, allocation] : allocations) {
    if (allocation.device == device) free -= allocation.size;
  }
  return free;
}

void* Reserve(size_t size) {
  void* range = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(range != MAP_FAILED, kOutOfMemory, "the host has no address space left");
  return range;
}

int CreatePoisonFile() {
  const int file = memfd_create("standin-poison", MFD_CLOEXEC);
  const std::vector<unsigned char> poison(kPoisonFileSize, kPoison);
  REQUIRE(write(file, poison.data(), poison.size()) == std::ssize(poison), kOutOfMemory,
          "cannot create the poison file");
  return file;
}

// Copy-on-write views of one poisoned file, so a huge tensor costs only the pages written.
std::byte* MapPoisoned(size_t size) {
  static const int file = CreatePoisonFile();
  auto* twin = static_cast<std::byte*>(Reserve(size));
  for (size_t at = 0; at < size; at += kPoisonFileSize) {
    const void* view = mmap(twin + at, std::min(kPoisonFileSize, size - at), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, 0);
    REQUIRE(view != MAP_FAILED, kOutOfMemory, "the host is out of memory");
  }
  return twin;
}

Task CopyTask(void* to, size_t room, const void* from, size_t size, int kind) {
  REQUIRE(size <= room, kRuntimeInvalidParameter, "the copy is larger than its destination");
  if (size == 0) return [] {};
  const bool to_device = kind == kHostToDevice || kind == kDeviceToDevice;
  const bool from_device = kind == kDeviceToHost || kind == kDeviceToDevice;
  return [=] {
    std::memmove(to_device ? Resolve(to, size).host : to,
                 from_device ? Resolve(from, size).host : from, size);
  };
}

Task FillTask(void* to, size_t room, int32_t value, size_t size) {
  REQUIRE(size <= room, kRuntimeInvalidParameter, "the fill is larger than its destination");
  return [=] { std::memset(Resolve(to, size).host, value, size); };
}

}  // namespace

DeviceBytes Resolve(const void* address, size_t size) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  const auto next = allocations.upper_bound(start);
  REQUIRE(next != allocations.begin(), kInvalidParameter, "the address is not device memory");
  const auto& [base, allocation] = *std::prev(next);
  const size_t offset = start - base;
  REQUIRE(offset < allocation.size, kInvalidParameter, "the address is not device memory");
  REQUIRE(size <= allocation.size - offset, kInvalidParameter,
          std::to_string(size) + " bytes run past the end of their allocation");
  return {allocation.twin + offset, allocation.device};
}

extern "C" {

int32_t aclrtMalloc(void** address, size_t size, int /*policy*/) {
  return Entry(__func__, [&] {
    const int device = CurrentDevice();
    REQUIRE(size > 0, kRuntimeInvalidParameter, "the size is 0");
    REQUIRE(size <= FreeBytes(device), kOutOfMemory, "the device is out of memory");
    *address = Reserve(size);
    allocations[reinterpret_cast<uintptr_t>(*address)] = {MapPoisoned(size), size, device};
  });
}

int32_t aclrtMallocAlign32(void** address, size_t size, int policy) {
  return aclrtMalloc(address, size, policy);
}

int32_t aclrtFree(void* address) {
  return Entry(__func__, [&] {
    const auto found = allocations.find(reinterpret_cast<uintptr_t>(address));
    REQUIRE(found != allocations.end(), kRuntimeInvalidParameter, "not a live allocation");
    RunAllStreams();
    munmap(address, found->second.size);
    munmap(found->second.twin, found->second.size);
    allocations.erase(found);
  });
}

int32_t aclrtMallocHost(void** address, size_t size) {
  return posix_memalign(address, 64, size) == 0 ? kSuccess : kOutOfMemory;
}

int32_t aclrtFreeHost(void* address) {
  return Entry(__func__, [&] {
    RunAllStreams();
    std::free(address);
  });
}

int32_t aclrtGetMemInfo(int /*kind*/, size_t* free, size_t* total) {
  return Entry(__func__, [&] {
    *free = FreeBytes(CurrentDevice());
    *total = kCapacity;
  });
}

// As in CANN, the blocking forms do not wait for any stream.
int32_t aclrtMemcpy(void* to, size_t room, const void* from, size_t size, int kind) {
  return Entry(__func__, [&] { CopyTask(to, room, from, size, kind)(); });
}

int32_t aclrtMemset(void* to, size_t room, int32_t value, size_t size) {
  return Entry(__func__, [&] { FillTask(to, room, value, size)(); });
}

int32_t aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t size, int kind,
                         Stream* stream) {
  return Entry(__func__, [&] { Live(stream).Submit(CopyTask(to, room, from, size, kind)); });
}

int32_t aclrtMemsetAsync(void* to, size_t room, int32_t value, size_t size, Stream* stream) {
  return Entry(__func__, [&] { Live(stream).Submit(FillTask(to, room, value, size)); });
}

}  // extern "C"
}  // namespace standin
