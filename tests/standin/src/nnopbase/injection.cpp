#include "nnopbase/injection.h"

#include <map>
#include <utility>

#include "runtime/status.h"

namespace standin {
namespace {

auto& armed = Immortal<std::map<std::pair<std::string, int>, int32_t>>();

}  // namespace

void FailIfInjected(const char* function, int phase) {
  if (armed.empty()) return;
  const auto failure = armed.extract({function, phase});
  REQUIRE(!failure, failure.mapped(), "injected failure in phase " + std::to_string(phase));
}

// A status of 0 disarms.
extern "C" void standinInjectFailure(const char* function, int phase, int32_t status) {
  const std::lock_guard guard(Lock());
  armed.erase({function, phase});
  if (status != kSuccess) armed[{function, phase}] = status;
}

}  // namespace standin
