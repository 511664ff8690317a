// Reading the layouts of a call's arguments without Python, through PyTorch's stable C interface.
#pragma once

#include <initializer_list>

#include "capi.h"

namespace cann_common {

// Mirrors at::Tensor, which is one pointer and is returned through memory. It owns nothing.
struct Tensor {
  ~Tensor() {}
  void* impl;
};

template <typename Value>
using Getter = int32_t (*)(const Tensor*, Value*);

// In the order of LAYOUT_GETTERS in _torch_private.py.
struct Getters {
  Getter<int32_t> device_type, device_index, dtype;
  Getter<int64_t> rank, offset, storage_bytes;
  Getter<const int64_t*> sizes, strides;
};

inline void check(int32_t failed) {
  if (failed)
    throw std::runtime_error("a function of PyTorch's C interface failed, and logged why");
}

template <typename Value>
Value get(Getter<Value> getter, const Tensor& tensor) {
  Value value;
  check(getter(&tensor, &value));
  return value;
}

// What it takes to read PyTorch's objects.
struct Torch {
  Getters getters;
  Reference tensor_type, dtype_type, impl_attribute, has_torch_function;

  // Under __torch_function__ the attribute could come from a temporary, which is then freed.
  bool is_readable(PyObject* object) const {
    PyObject* hooked = PyObject_CallFunctionObjArgs(has_torch_function.get(), object, nullptr);
    return Reference(checked(hooked)).get() == Py_False;
  }

  Tensor to_tensor(PyObject* object) const {
    return {to_pointer(Reference(checked(PyObject_GetAttr(object, impl_attribute.get()))).get())};
  }
};

// `objects` is LAYOUT_OBJECTS in _torch_private.py.
inline Torch to_torch(const Getters& getters, PyObject* objects) {
  PyObject *tensor_type, *dtype_type, *impl_attribute, *has_torch_function;
  checked(PyArg_ParseTuple(objects, "O!O!UO", &PyType_Type, &tensor_type, &PyType_Type, &dtype_type,
                           &impl_attribute, &has_torch_function));
  return {getters, share(tensor_type), share(dtype_type), share(impl_attribute),
          share(has_torch_function)};
}

// A key for a call: its arguments, with each tensor as its dtype, sizes and strides. The tensors
// must be dense.
class Layouts {
 public:
  struct Operand {
    PyObject* object;  // Borrowed from the call.
    Tensor tensor;
  };

  Layouts(const Torch& torch, PyObject* args, PyObject* kwargs) : torch_(torch) {
    words_.reserve(64);
    operands.reserve(4);
    for (Py_ssize_t i = 0; i < PyTuple_Size(args); ++i) add(PyTuple_GetItem(args, i));
    PyObject *name, *value;
    for (Py_ssize_t at = 0; kwargs != nullptr && PyDict_Next(kwargs, &at, &name, &value);) {
      append({kKeyword});
      add(name);
      add(value);
    }
    append({kEnd});
  }

  // For whatever else tells one call from another.
  void append(std::initializer_list<int64_t> words) { words_.insert(words_.end(), words); }

  bool matches(const Layouts& other) const { return words_ == other.words_; }

  Reference key() const {
    return Reference(checked(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(words_.data()),
                                                       words_.size() * sizeof(int64_t))));
  }

  std::vector<Operand> operands;
  // False if an argument cannot be read, and so is missing from the key.
  bool is_complete = true;

 private:
  enum Tag : int64_t { kInteger, kSingleton, kList, kText, kTensor, kKeyword, kEnd };

  void add(PyObject* value) {
    const auto is = [&](const Reference& type) {
      return PyObject_TypeCheck(value, reinterpret_cast<PyTypeObject*>(type.get()));
    };
    if (PyLong_Check(value)) {
      append({kInteger, to_integer(value)});
    } else if (is(torch_.tensor_type) && torch_.is_readable(value)) {
      add_tensor(value);
    } else if (value == Py_None || is(torch_.dtype_type)) {
      append({kSingleton, reinterpret_cast<intptr_t>(value)});
    } else if (PyList_Check(value)) {
      append({kList, PyList_Size(value)});
      for (Py_ssize_t i = 0; i < PyList_Size(value); ++i) add(PyList_GetItem(value, i));
    } else if (PyUnicode_Check(value)) {
      Py_ssize_t length;
      const char* text = checked(PyUnicode_AsUTF8AndSize(value, &length));
      append({kText, length});
      words_.insert(words_.end(), text, text + length);
    } else {
      is_complete = false;
    }
  }

  void add_tensor(PyObject* object) {
    const Getters& of = torch_.getters;
    const Tensor x = torch_.to_tensor(object);
    const int64_t rank = get(of.rank, x);
    append({kTensor, rank, get(of.dtype, x)});
    for (const int64_t* values : {get(of.sizes, x), get(of.strides, x)}) {
      words_.insert(words_.end(), values, values + rank);
    }
    operands.push_back({object, x});
  }

  const Torch& torch_;
  std::vector<int64_t> words_;
};

}  // namespace cann_common
