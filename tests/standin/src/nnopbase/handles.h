// Handles are serial numbers that are never reused, so that a double free or a use after free is
// always detected, and counted, where CANN would corrupt its heap.
#pragma once

#include <unordered_map>
#include <utility>

#include "nnopbase/descriptors.h"
#include "nnopbase/plan.h"
#include "runtime/status.h"

namespace standin {

uintptr_t NextSerialNumber();
[[noreturn]] void RefuseDeadHandle();

template <typename Handle>
struct Referent;
// clang-format off
template <> struct Referent<aclTensor> { using Type = Tensor; };
template <> struct Referent<aclScalar> { using Type = Scalar; };
template <> struct Referent<aclIntArray> { using Type = Shape; };
template <> struct Referent<aclTensorList> { using Type = TensorList; };
template <> struct Referent<aclOpExecutor> { using Type = Plan; };
// clang-format on

template <typename Handle>
class HandleTable {
 public:
  using Object = typename Referent<Handle>::Type;

  Handle* Open(Object object) {
    auto* handle = reinterpret_cast<Handle*>(NextSerialNumber());
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  Object& Get(const Handle* handle) {
    REQUIRE(handle != nullptr, kNullParameter, "an argument is null");
    const auto found = objects_.find(handle);
    if (found == objects_.end()) RefuseDeadHandle();
    return found->second;
  }

  Object Close(const Handle* handle) {
    Object object = std::move(Get(handle));
    objects_.erase(handle);
    return object;
  }

  int64_t Count() const { return objects_.size(); }

 private:
  std::unordered_map<const Handle*, Object> objects_;
};

// For use inside libnnopbase.so only: another library would get tables of its own.
template <typename Handle>
HandleTable<Handle>& Handles() {
  static auto& table = Immortal<HandleTable<Handle>>();
  return table;
}

}  // namespace standin
