// torch_cann_ops.npu._bridge: the bindings, which _bridge.pyi documents.
#include <dlfcn.h>

#include "replay.h"

namespace cann_npu {
namespace {

PyObject* aclnn_error = nullptr;

template <typename Body>
PyObject* with_cann_errors(Body body) {
  return with_python_errors([&]() -> PyObject* {
    try {
      return body();
    } catch (const CannError& error) {
      set_error(aclnn_error, error);
      return nullptr;
    }
  });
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

PyObject* launcher(PyObject* arguments) {
  PyObject *cann, *queue, *phase_one, *phase_two, *allocate, *free, *drained_stream;
  const char *op, *name;
  checked(PyArg_ParseTuple(arguments, "OOssOOOOO", &cann, &queue, &op, &name, &phase_one,
                           &phase_two, &allocate, &free, &drained_stream));
  Function function{to_functions<Cann>(cann), op, name, to_pointer(phase_one),
                    to_pointer(phase_two)};
  return to_capsule(Launcher{std::make_shared<Function>(std::move(function)),
                             queue == Py_None ? TaskQueue{} : to_functions<TaskQueue>(queue),
                             share(allocate), share(free), share(drained_stream)});
}

PyObject* launch(PyObject* arguments) {
  PyObject *capsule, *operands;
  checked(PyArg_ParseTuple(arguments, "OO", &capsule, &operands));
  Addresses addresses;
  const Arguments parsed = to_arguments(operands, addresses);
  from_capsule<Launcher>(capsule).launch(parsed, addresses);
  Py_RETURN_NONE;
}

PyObject* connect(PyObject* arguments) {
  PyObject *addresses, *objects;
  checked(PyArg_ParseTuple(arguments, "OO", &addresses, &objects));
  connect_tensors(to_functions<TensorFunctions>(addresses), objects);
  Py_RETURN_NONE;
}

Result to_result(PyObject* pair) {
  PyObject *like, *sizes;
  checked(PyArg_ParseTuple(pair, "OO", &like, &sizes));
  return {share(like), to_vector(sizes, to_integer)};
}

PyObject* plan(PyObject* arguments) {
  PyObject *capsule, *operands, *owners, *offsets, *results;
  int returns_list, deferred;
  checked(PyArg_ParseTuple(arguments, "OOOOOpp", &capsule, &operands, &owners, &offsets, &results,
                           &returns_list, &deferred));
  Addresses addresses;
  Plan plan{share(capsule),
            std::make_shared<Arguments>(to_arguments(operands, addresses)),
            to_vector(owners, to_integer),
            to_vector(offsets, to_integer),
            to_vector(results, to_result),
            returns_list != 0,
            deferred != 0};
  if (plan.owners.size() != addresses.size() || plan.offsets.size() != addresses.size()) {
    throw std::invalid_argument("a plan must have an owner and an offset for each descriptor");
  }
  return to_capsule(std::move(plan));
}

PyObject* replay(PyObject* self, PyObject* args, PyObject* kwargs) {
  return with_cann_errors([&] { return from_capsule<Replayer>(self).call(args, kwargs); });
}

PyObject* replayer(PyObject* arguments) {
  static PyMethodDef method = {"replay",
                               reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(replay)),
                               METH_VARARGS | METH_KEYWORDS, nullptr};
  PyObject *kernel, *learn, *plans, *is_watched;
  checked(PyArg_ParseTuple(arguments, "OOO!O", &kernel, &learn, &PyDict_Type, &plans, &is_watched));
  const Reference self(
      to_capsule(Replayer{share(kernel), share(learn), share(plans), share(is_watched)}));
  return PyCFunction_New(&method, self.get());
}

template <PyObject* (*function)(PyObject*)>
PyObject* guarded(PyObject* /*module*/, PyObject* arguments) {
  return with_cann_errors([&] { return function(arguments); });
}

PyMethodDef methods[] = {
    {"find", guarded<find>, METH_VARARGS, nullptr},
    {"launcher", guarded<launcher>, METH_VARARGS, nullptr},
    {"launch", guarded<launch>, METH_VARARGS, nullptr},
    {"connect_tensors", guarded<connect>, METH_VARARGS, nullptr},
    {"plan", guarded<plan>, METH_VARARGS, nullptr},
    {"replayer", guarded<replayer>, METH_VARARGS, nullptr},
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
