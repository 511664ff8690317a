#include "runtime/settings.h"

#include <cstdlib>
#include <cstring>
#include <string_view>

namespace standin {
namespace {

const char* Variable(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? strdup(value) : fallback;
}

Arch ArchOf(std::string_view soc) {
  if (soc.starts_with("Ascend950") || soc.starts_with("Ascend350")) return Arch::k950;
  if (soc.starts_with("Ascend310P")) return Arch::k310P;
  if (soc.starts_with("Ascend310B")) return Arch::k310B;
  // Without a digit, "Ascend910B" is a first-generation 910.
  const bool second_generation = soc.starts_with("Ascend910B") && soc != "Ascend910B";
  return second_generation || soc.starts_with("Ascend910_93") ? Arch::k910B : Arch::k910;
}

Settings ReadSettings() {
  const char* soc = Variable("STANDIN_SOC", "Ascend910B4");
  return {
      .soc = soc,
      .arch = ArchOf(soc),
      .cann_version = Variable("STANDIN_CANN_VERSION", "9.2.0"),
      .workspace_bytes = std::strtoull(Variable("STANDIN_WORKSPACE_BYTES", "1024"), nullptr, 10),
      .skip_kernels = std::string_view(Variable("STANDIN_SKIP_KERNELS", "0")) == "1",
  };
}

}  // namespace

const Settings& GetSettings() {
  static const Settings settings = ReadSettings();
  return settings;
}

bool PlaysCann8() { return std::atoi(GetSettings().cann_version) < 9; }

}  // namespace standin
