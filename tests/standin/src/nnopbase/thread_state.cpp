#include "nnopbase/thread_state.h"

#include <exception>

#include "runtime/settings.h"
#include "runtime/status.h"

namespace standin {
namespace {

enum State { kClear, kSet, kLeftBehind };

thread_local State cache_key = kClear, pool = kClear;

}  // namespace

ThreadStateCheck::ThreadStateCheck() {
  REQUIRE(cache_key != kLeftBehind, kInvalidParameter, "the thread has a refused op's cache key");
  REQUIRE(pool != kLeftBehind, kInvalidParameter, "the thread has a refused op's memory pool");
}

ThreadStateCheck::~ThreadStateCheck() {
  if (std::uncaught_exceptions() == 0) return;
  if (cache_key == kSet) cache_key = kLeftBehind;
  if (pool == kSet) pool = kLeftBehind;
}

extern "C" {

// The cache never hits, so hashing for it would only handicap torch_npu's ops in a measurement.
bool CanUsePTACache(const char*) { return !GetSettings().skip_kernels; }
void* PTAGetExecCache(uint64_t, uint64_t*) { return nullptr; }
void SetPTAHashKey(uint64_t) {}
void AddTensorAddrToCachedList(void*) {}

void InitPTACacheThreadLocal() { cache_key = kSet; }
void UnInitPTACacheThreadLocal() { cache_key = kClear; }
int InitHugeMemThreadLocal(void*, bool) { return pool = kSet, 0; }
void UnInitHugeMemThreadLocal(void*, bool) { pool = kClear; }

}  // extern "C"

}  // namespace standin
