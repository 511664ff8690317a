#include "replay.h"

namespace cann_npu {
namespace {

// Set once and never freed, since queued tasks refer to it.
const struct Torch {
  TensorFunctions functions;
  PyTypeObject *tensor_type, *dtype_type;
  PyObject* impl_attribute;
}* torch = nullptr;

Tensor to_tensor(PyObject* object) {
  return {to_pointer(Reference(checked(PyObject_GetAttr(object, torch->impl_attribute))).get())};
}

// All that a kernel can know of a call without reading a tensor's values.
class Layouts {
 public:
  Layouts(const Replayer* op, PyObject* args, PyObject* kwargs) {
    words_.reserve(64);
    tensors.reserve(4);
    words_.push_back(reinterpret_cast<intptr_t>(op));
    words_.push_back(device_);
    for (Py_ssize_t i = 0; i < PyTuple_Size(args); ++i) add(PyTuple_GetItem(args, i));
    PyObject *name, *value;
    for (Py_ssize_t at = 0; kwargs != nullptr && PyDict_Next(kwargs, &at, &name, &value);) {
      add_text(name);
      add(value);
    }
  }

  Reference key() const {
    return Reference(checked(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(words_.data()),
                                                       words_.size() * sizeof(int64_t))));
  }

  std::vector<Tensor> tensors;
  // False for a tensor that is not on the current NPU, or an argument of an unforeseen type.
  bool can_repeat = true;

 private:
  enum Tag : int64_t { kInteger, kSingleton, kList, kText, kTensor };

  void add(PyObject* value) {
    if (PyLong_Check(value)) {
      words_.insert(words_.end(), {kInteger, to_integer(value)});
    } else if (PyObject_TypeCheck(value, torch->tensor_type)) {
      add_tensor(to_tensor(value));
    } else if (value == Py_None || Py_IS_TYPE(value, torch->dtype_type)) {
      words_.insert(words_.end(), {kSingleton, reinterpret_cast<intptr_t>(value)});
    } else if (PyList_Check(value)) {
      words_.insert(words_.end(), {kList, PyList_Size(value)});
      for (Py_ssize_t i = 0; i < PyList_Size(value); ++i) add(PyList_GetItem(value, i));
    } else {
      can_repeat = false;
    }
  }

  void add_text(PyObject* value) {
    Py_ssize_t length;
    const char* text = checked(PyUnicode_AsUTF8AndSize(value, &length));
    words_.insert(words_.end(), {kText, length});
    words_.insert(words_.end(), text, text + length);
  }

  void add_tensor(const Tensor& x) {
    const TensorFunctions& of = torch->functions;
    if (get(of.device_type, x) != of.npu_device_type() || get(of.device_index, x) != device_) {
      can_repeat = false;
      return;
    }
    const int64_t rank = get(of.rank, x);
    words_.insert(words_.end(), {kTensor, rank, get(of.dtype, x), get(of.offset, x),
                                 get(of.storage_bytes, x), of.storage_format(&x)});
    for (const int64_t* values : {get(of.sizes, x), get(of.strides, x)}) {
      words_.insert(words_.end(), values, values + rank);
    }
    tensors.push_back(x);
  }

  const int64_t device_ = torch->functions.current_device();
  std::vector<int64_t> words_;
};

// The results; or null, with no error set, if they cannot be allocated.
PyObject* follow(const Plan& plan, std::vector<Tensor>& tensors) {
  const TensorFunctions& of = torch->functions;
  Reference results(checked(PyList_New(plan.results.size())));
  for (size_t i = 0; i < plan.results.size(); ++i) {
    const auto& [like, sizes] = plan.results[i];
    const Tensor model = to_tensor(like.get());
    OwnedTensor result(nullptr, of.delete_tensor);
    try {
      const WithoutGil released;
      result.reset(new Tensor(of.allocate_like(&model, {sizes.data(), sizes.size()})));
    } catch (const std::exception&) {
      return nullptr;
    }
    PyList_SetItem(results.get(), i, checked(of.to_python(result.get())));
    tensors.push_back(*result);
  }
  Addresses addresses(plan.owners.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    void* first = get(of.data, tensors.at(plan.owners[i]));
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
  if (torch == nullptr) return derive();
  if (PyObject_IsTrue(Reference(checked(PyObject_CallNoArgs(is_watched.get()))).get())) {
    return derive();
  }
  Layouts layouts(this, args, kwargs);
  if (!layouts.can_repeat) return derive();
  const Reference key = layouts.key();
  PyObject* found = PyDict_GetItem(plans.get(), key.get());
  if (found == nullptr) {
    return PyObject_CallFunctionObjArgs(learn.get(), key.get(), args, kwargs, nullptr);
  }
  if (found == Py_None) return derive();
  const Reference plan = share(found);  // Another thread may empty `plans`.
  PyObject* results = follow(from_capsule<Plan>(plan.get()), layouts.tensors);
  // The kernel has the words for a failed allocation.
  return results != nullptr ? results : derive();
}

void connect_tensors(const TensorFunctions& functions, PyObject* tensor_type, PyObject* dtype_type,
                     PyObject* impl_attribute) {
  if (torch != nullptr) return;
  const auto type = [](PyObject* o) { return reinterpret_cast<PyTypeObject*>(Py_NewRef(o)); };
  torch = new Torch{functions, type(tensor_type), type(dtype_type), Py_NewRef(impl_attribute)};
}

}  // namespace cann_npu
