#include "replay.h"

namespace cann_npu {
namespace {

// Set once and never freed, since queued tasks refer to it.
const struct Connection {
  Torch torch;
  TensorFunctions functions;
}* connection = nullptr;

// Adds the rest of what a launch depends on. False if a tensor is not on the current NPU.
bool add_placement(Layouts& layouts) {
  const TensorFunctions& of = connection->functions;
  const int64_t device = of.current_device();
  layouts.append({device});
  for (const auto& [object, x] : layouts.operands) {
    if (get(of.getters.device_type, x) != of.npu_device_type() ||
        get(of.getters.device_index, x) != device) {
      return false;
    }
    layouts.append(
        {get(of.getters.offset, x), get(of.getters.storage_bytes, x), of.storage_format(&x)});
  }
  return true;
}

// The results; or null, with no error set, if they cannot be allocated.
PyObject* follow(const Plan& plan, std::vector<Layouts::Operand>& tensors) {
  const TensorFunctions& of = connection->functions;
  Reference results(checked(PyList_New(plan.results.size())));
  for (size_t i = 0; i < plan.results.size(); ++i) {
    const auto& [like, sizes] = plan.results[i];
    const Tensor model = connection->torch.to_tensor(like.get());
    OwnedTensor result(nullptr, of.delete_tensor);
    try {
      const WithoutGil released;
      result.reset(new Tensor(of.allocate_like(&model, {sizes.data(), sizes.size()})));
    } catch (const std::exception&) {
      return nullptr;
    }
    PyObject* object = checked(of.to_python(result.get()));
    PyList_SetItem(results.get(), i, object);
    tensors.push_back({object, *result});
  }
  Addresses addresses(plan.owners.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    void* first = get(of.data, tensors.at(plan.owners[i]).tensor);
    addresses[i] = static_cast<char*>(first) - plan.offsets[i];
  }
  const auto& launcher = from_capsule<Launcher>(plan.launcher.get());
  if (plan.deferred && launcher.is_queued()) {
    launcher.defer(plan.arguments, std::move(addresses), of);
  } else {
    launcher.launch(*plan.arguments, addresses);
  }
  return plan.returns_list ? results.release()
                           : Py_NewRef(checked(PyList_GetItem(results.get(), 0)));
}

}  // namespace

PyObject* Replayer::call(PyObject* args, PyObject* kwargs) const {
  const auto derive = [&] { return PyObject_Call(kernel.get(), args, kwargs); };
  if (connection == nullptr) return derive();
  if (PyObject_IsTrue(Reference(checked(PyObject_CallNoArgs(is_watched.get()))).get())) {
    return derive();
  }
  Layouts layouts(connection->torch, args, kwargs);
  if (!layouts.is_complete || !add_placement(layouts)) return derive();
  layouts.append({reinterpret_cast<intptr_t>(this)});
  const Reference key = layouts.key();
  PyObject* found = PyDict_GetItem(plans.get(), key.get());
  if (found == nullptr) {
    return PyObject_CallFunctionObjArgs(learn.get(), key.get(), args, kwargs, nullptr);
  }
  if (found == Py_None) return derive();
  const Reference plan = share(found);  // Another thread may empty `plans`.
  PyObject* results = follow(from_capsule<Plan>(plan.get()), layouts.operands);
  // The kernel has the words for a failed allocation.
  return results != nullptr ? results : derive();
}

void connect_tensors(const TensorFunctions& functions, PyObject* objects) {
  if (connection != nullptr) return;
  connection = new Connection{to_torch(functions.getters, objects), functions};
}

}  // namespace cann_npu
