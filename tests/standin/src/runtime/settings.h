// What the stand-in plays, read once from STANDIN_* environment variables.
#pragma once

#include <cstdint>

namespace standin {

// The values are CANN's NpuArch numbers.
enum class Arch { k910 = 1001, k310P = 2002, k910B = 2201, k310B = 3002, k950 = 3510 };

inline constexpr int kDeviceCount = 2;

struct Settings {
  const char* soc;
  Arch arch;
  const char* cann_version;
  uint64_t workspace_bytes;
  bool skip_kernels;
};

const Settings& GetSettings();

inline bool Plays(Arch arch) { return GetSettings().arch == arch; }
bool PlaysCann8();

}  // namespace standin
