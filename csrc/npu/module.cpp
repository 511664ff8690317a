// torch_cann_ops.npu._bridge: Python's way to a Call. _bridge.pyi documents the functions.
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <dlfcn.h>

#include <cstring>
#include <memory>
#include <vector>

#include "call.h"
#include "task_queue.h"

namespace cann_npu {
namespace {

constexpr char kConnectionName[] = "torch_cann_ops.npu._bridge.Connection";

PyObject* aclnn_error = nullptr;

struct Connection {
  Cann cann;
  TaskQueue queue;
};

// Carries the pending Python exception to `guarded`, so that destructors run with none set.
struct PythonError {
  PythonError() { PyErr_Fetch(&type, &value, &traceback); }
  PyObject *type, *value, *traceback;
};

struct Decref {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Reference = std::unique_ptr<PyObject, Decref>;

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

int64_t to_integer(PyObject* object) {
  const int64_t value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred()) throw PythonError();
  return value;
}

void* to_pointer(PyObject* object) {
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

TensorView to_view(PyObject* object, PyObject* addresses) {
  if (!PyTuple_Check(object) || PyTuple_Size(object) != 7) {
    throw std::invalid_argument("a tensor must be described by a tuple of 7 items");
  }
  const auto item = [&](int position) { return PyTuple_GetItem(object, position); };
  PyObject* address = addresses ? checked(PyList_GetItem(addresses, to_integer(item(0)))) : item(1);
  return {to_pointer(address),
          to_integer(item(2)),
          to_integer(item(3)),
          static_cast<int32_t>(to_integer(item(4))),
          to_vector(item(5), to_integer),
          to_vector(item(6), to_integer)};
}

void add_argument(Call& call, PyObject* argument, PyObject* addresses) {
  const auto view = [&](PyObject* object) { return to_view(object, addresses); };
  if (PyTuple_Check(argument)) {
    call.add_tensor(view(argument));
  } else if (PyUnicode_Check(argument)) {
    call.add_string(checked(PyUnicode_AsUTF8AndSize(argument, nullptr)));
  } else if (!PyList_Check(argument)) {
    call.add_integer(to_integer(argument));
  } else if (PyList_Size(argument) > 0 && PyTuple_Check(PyList_GetItem(argument, 0))) {
    call.add_tensor_list(to_vector(argument, view));
  } else {
    call.add_int_array(to_vector(argument, to_integer));
  }
}

// Fills a struct of function pointers from a sequence of addresses.
template <typename Functions>
Functions to_functions(PyObject* sequence) {
  const std::vector<void*> addresses = to_vector(sequence, to_pointer);
  if (addresses.size() * sizeof(void*) != sizeof(Functions)) {
    throw std::invalid_argument("connect was given the wrong number of addresses");
  }
  Functions functions;
  std::memcpy(&functions, addresses.data(), sizeof functions);
  return functions;
}

PyObject* find(PyObject* arguments) {
  PyObject* path;
  const char* symbol;
  checked(PyArg_ParseTuple(arguments, "Ss", &path, &symbol));
  // Lazily, as torch_npu does. The handle is never closed, since the addresses are kept.
  void* library = dlopen(PyBytes_AsString(path), RTLD_LAZY);
  void* address = library != nullptr ? dlsym(library, symbol) : nullptr;
  Dl_info found;
  if (address == nullptr || dladdr(address, &found) == 0) Py_RETURN_NONE;
  return Py_BuildValue("NN", PyLong_FromVoidPtr(address),
                       PyUnicode_DecodeFSDefault(found.dli_fname));
}

PyObject* connect(PyObject* arguments) {
  PyObject *cann, *queue;
  checked(PyArg_ParseTuple(arguments, "OO", &cann, &queue));
  auto connection = std::make_unique<Connection>(Connection{
      to_functions<Cann>(cann), queue == Py_None ? TaskQueue{} : to_functions<TaskQueue>(queue)});
  PyObject* capsule = checked(PyCapsule_New(connection.get(), kConnectionName, [](PyObject* self) {
    delete static_cast<Connection*>(PyCapsule_GetPointer(self, kConnectionName));
  }));
  connection.release();
  return capsule;
}

class Workspace {
 public:
  Workspace(PyObject* allocate, PyObject* free, unsigned long long bytes, Handle stream)
      : free_(free) {
    if (bytes == 0) return;
    number_.reset(
        checked(PyObject_CallFunction(allocate, "KN", bytes, PyLong_FromVoidPtr(stream))));
    address_ = to_pointer(number_.get());
  }
  ~Workspace() {
    if (number_ && !Reference(PyObject_CallFunctionObjArgs(free_, number_.get(), nullptr))) {
      PyErr_WriteUnraisable(free_);
    }
  }

  void* address() const { return address_; }

 private:
  PyObject* const free_;
  Reference number_;
  void* address_ = nullptr;
};

PyObject* launch(PyObject* arguments) {
  PyObject *capsule, *phase_one, *phase_two, *operands, *allocate, *free, *drained_stream;
  PyObject* addresses = nullptr;
  const char *op, *function;
  checked(PyArg_ParseTuple(arguments, "OssOOOOOO!|O!", &capsule, &op, &function, &phase_one,
                           &phase_two, &allocate, &free, &drained_stream, &PyTuple_Type, &operands,
                           &PyList_Type, &addresses));
  const auto& [cann, queue] =
      *static_cast<Connection*>(checked(PyCapsule_GetPointer(capsule, kConnectionName)));

  const auto call =
      std::make_shared<Call>(cann, op, function, to_pointer(phase_one), to_pointer(phase_two));
  for (Py_ssize_t i = 0; i < PyTuple_Size(operands); ++i) {
    add_argument(*call, PyTuple_GetItem(operands, i), addresses);
  }
  const unsigned long long bytes = (WithoutGil(), call->plan());

  const bool queued = queue.run != nullptr;
  const Handle stream =
      queued ? (WithoutGil(), queue.stream())
             : to_pointer(Reference(checked(PyObject_CallNoArgs(drained_stream))).get());
  // The allocator reuses memory in stream order, so the workspace may go once the launch is issued.
  const Workspace workspace(allocate, free, bytes, stream);
  {
    const WithoutGil released;
    queued ? queue.submit(call, workspace.address(), stream)
           : call->launch(workspace.address(), stream);
  }
  Py_RETURN_NONE;
}

// CANN's messages need not be UTF-8.
void set_error(PyObject* type, const std::exception& error) {
  const char* text = error.what();
  const Reference message(PyUnicode_DecodeUTF8(text, std::strlen(text), "replace"));
  if (message) PyErr_SetObject(type, message.get());
}

template <PyObject* (*function)(PyObject*)>
PyObject* guarded(PyObject* /*module*/, PyObject* arguments) {
  try {
    return function(arguments);
  } catch (const PythonError& error) {
    PyErr_Restore(error.type, error.value, error.traceback);
  } catch (const CannError& error) {
    set_error(aclnn_error, error);
  } catch (const std::invalid_argument& error) {
    set_error(PyExc_TypeError, error);
  } catch (const std::exception& error) {
    set_error(PyExc_RuntimeError, error);
  }
  return nullptr;
}

PyMethodDef methods[] = {
    {"find", guarded<find>, METH_VARARGS, nullptr},
    {"connect", guarded<connect>, METH_VARARGS, nullptr},
    {"launch", guarded<launch>, METH_VARARGS, nullptr},
    {},
};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_bridge", nullptr, -1, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace
}  // namespace cann_npu

PyMODINIT_FUNC PyInit__bridge() {
  using namespace cann_npu;
  Reference module(PyModule_Create(&definition));
  if (!module) return nullptr;
  aclnn_error =
      PyErr_NewException("torch_cann_ops.npu._bridge.AclnnError", PyExc_RuntimeError, nullptr);
  if (PyModule_AddObjectRef(module.get(), "AclnnError", aclnn_error) < 0 ||
      PyModule_AddObjectRef(module.get(), "CAN_USE_TASK_QUEUE",
                            kCanUseTaskQueue ? Py_True : Py_False) < 0) {
    return nullptr;
  }
  return module.release();
}
