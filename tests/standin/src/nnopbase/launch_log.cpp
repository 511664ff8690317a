#include "nnopbase/launch_log.h"

#include <dlfcn.h>

#include <cstring>
#include <iomanip>
#include <sstream>

namespace standin {
namespace {

auto& log_text = Immortal<std::string>();
int open_recordings = 0;

const char* ToJson(std::optional<Core> core) {
  if (!core) return "null";
  return *core == Core::kAiCore ? R"("ai_core")" : R"("ai_cpu")";
}

const char* LibraryOf(void* address) {
  Dl_info info;
  return dladdr(address, &info) != 0 ? basename(info.dli_fname) : "";
}

}  // namespace

void LogLaunch(const Plan& plan, void* entry_point, const Stream& stream) {
  if (open_recordings == 0) return;
  std::ostringstream line;
  line << R"({"function": )" << std::quoted(plan.function);
  line << R"(, "dtype": )" << std::quoted(NameOf(plan.dtype));
  line << R"(, "core": )" << ToJson(plan.core);
  line << R"(, "device": )" << stream.device;
  line << R"(, "stream": )" << reinterpret_cast<uintptr_t>(&stream);
  line << R"(, "library": )" << std::quoted(LibraryOf(entry_point));
  line << R"(, "casts": [)";
  const char* separator = "";
  for (const InsertedCast& cast : plan.casts) {
    line << separator << '[' << std::quoted(NameOf(cast.from)) << ", "
         << std::quoted(NameOf(cast.to)) << ", " << ToJson(cast.core) << ']';
    separator = ", ";
  }
  log_text += line.str() + "]}\n";
}

extern "C" {

// Returns a mark for standinStopRecording, so that recordings can nest.
int64_t standinStartRecording() {
  const std::lock_guard guard(Lock());
  ++open_recordings;
  return log_text.size();
}

// The text is valid until this thread's next call.
const char* standinStopRecording(int64_t mark) {
  thread_local std::string recorded;
  const std::lock_guard guard(Lock());
  recorded = log_text.substr(mark);
  if (--open_recordings == 0) log_text.clear();
  return recorded.c_str();
}

}  // extern "C"
}  // namespace standin
