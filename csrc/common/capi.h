// Python's C API, with its errors as exceptions and its references owned.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <vector>

namespace cann_common {

// Carries the pending Python exception out to the module, so that destructors run with none set.
struct PythonError {
  PythonError() { PyErr_Fetch(&type, &value, &traceback); }
  PyObject *type, *value, *traceback;
};

struct Decref {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Reference = std::unique_ptr<PyObject, Decref>;

inline Reference share(PyObject* object) { return Reference(Py_NewRef(object)); }

class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() { PyEval_RestoreThread(state_); }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

template <typename Result>
Result checked(Result result) {
  if (!result) throw PythonError();
  return result;
}

// A message need not be UTF-8.
inline void set_error(PyObject* type, const std::exception& error) {
  const char* text = error.what();
  const Reference message(PyUnicode_DecodeUTF8(text, std::strlen(text), "replace"));
  if (message) PyErr_SetObject(type, message.get());
}

// What `body` returns; or null, with what it threw set as Python's error.
template <typename Body>
PyObject* with_python_errors(Body body) {
  try {
    return body();
  } catch (const PythonError& error) {
    PyErr_Restore(error.type, error.value, error.traceback);
  } catch (const std::invalid_argument& error) {
    set_error(PyExc_TypeError, error);
  } catch (const std::exception& error) {
    set_error(PyExc_RuntimeError, error);
  }
  return nullptr;
}

inline int64_t to_integer(PyObject* object) {
  const int64_t value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred()) throw PythonError();
  return value;
}

inline void* to_pointer(PyObject* object) {
  void* pointer = PyLong_AsVoidPtr(object);
  if (pointer == nullptr && PyErr_Occurred()) throw PythonError();
  return pointer;
}

template <typename Convert, typename Item = std::invoke_result_t<Convert, PyObject*>>
std::vector<Item> to_vector(PyObject* sequence, Convert convert) {
  // A torch.Size is a tuple, but not an exact one, which PySequence_Tuple would copy.
  const Reference items(PyTuple_Check(sequence) ? Py_NewRef(sequence)
                                                : checked(PySequence_Tuple(sequence)));
  std::vector<Item> values(PyTuple_Size(items.get()));
  for (size_t i = 0; i < values.size(); ++i) values[i] = convert(PyTuple_GetItem(items.get(), i));
  return values;
}

// Fills a struct of function pointers from a sequence of addresses.
template <typename Functions>
Functions to_functions(PyObject* sequence) {
  const std::vector<void*> addresses = to_vector(sequence, to_pointer);
  if (addresses.size() * sizeof(void*) != sizeof(Functions)) {
    throw std::invalid_argument("the extension was given the wrong number of addresses");
  }
  Functions functions;
  std::memcpy(&functions, addresses.data(), sizeof functions);
  return functions;
}

// A capsule that owns the value. Its type names it with a `kName`.
template <typename Value>
PyObject* to_capsule(Value value) {
  auto owned = std::make_unique<Value>(std::move(value));
  PyObject* capsule = checked(PyCapsule_New(owned.get(), Value::kName, [](PyObject* self) {
    delete static_cast<Value*>(PyCapsule_GetPointer(self, Value::kName));
  }));
  owned.release();
  return capsule;
}

template <typename Value>
const Value& from_capsule(PyObject* capsule) {
  return *static_cast<Value*>(checked(PyCapsule_GetPointer(capsule, Value::kName)));
}

}  // namespace cann_common
