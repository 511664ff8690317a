// Device memory. The address handed out is an inaccessible range, so a host read faults as it
// would with a card. The bytes live in a twin mapping that only the stand-in can reach.
#pragma once

#include <cstddef>

namespace standin {

inline constexpr unsigned char kPoison = 0xCD;

struct DeviceBytes {
  std::byte* host;
  int device;
};

// Refuses unless the range lies inside one live allocation.
DeviceBytes Resolve(const void* address, size_t size);

}  // namespace standin
