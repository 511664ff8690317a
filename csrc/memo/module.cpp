// torch_cann_ops.cpu._memo: a cache whose keys are tensors' layouts. _memo.pyi documents it.
#include "../common/layouts.h"

namespace cann_memo {
namespace {

using namespace cann_common;

struct Memo {
  static constexpr char kName[] = "torch_cann_ops.cpu._memo.Memo";

  PyObject* call(PyObject* args) const {
    const Layouts layouts(torch, args, nullptr);
    bool can_remember = layouts.is_complete;
    for (const Layouts::Operand& x : layouts.operands) can_remember &= is_ordinary(x);
    if (!can_remember) return PyObject_Call(function.get(), args, nullptr);

    const Reference key = layouts.key();
    if (PyObject* found = PyDict_GetItem(results.get(), key.get())) return Py_NewRef(found);
    Reference result(checked(PyObject_Call(function.get(), args, nullptr)));
    // Meanwhile another thread may have reshaped a tensor, and other tensors share this key.
    if (!Layouts(torch, args, nullptr).matches(layouts)) return result.release();
    if (PyDict_Size(results.get()) >= capacity) PyDict_Clear(results.get());
    checked(PyDict_SetItem(results.get(), key.get(), result.get()) == 0);
    return result.release();
  }

  // Whether the key says all that there is to check of a tensor. A subclass can redefine its shape.
  // The offset is left out, so that the rows of one tensor share a key; each must only lie inside.
  bool is_ordinary(const Layouts::Operand& x) const {
    PyObject* type = reinterpret_cast<PyObject*>(Py_TYPE(x.object));
    if (type != torch.tensor_type.get() && type != parameter_type.get()) return false;
    const Getters& of = torch.getters;
    const int64_t *sizes = get(of.sizes, x.tensor), *strides = get(of.strides, x.tensor);
    uint64_t last = get(of.offset, x.tensor);  // may wrap on its way to an empty dim
    for (int64_t dim = get(of.rank, x.tensor); dim-- > 0;) {
      if (sizes[dim] == 0) return true;
      last += uint64_t(sizes[dim] - 1) * strides[dim];
    }
    const Reference item(checked(PyObject_GetAttr(x.object, itemsize.get())));
    return last < uint64_t(get(of.storage_bytes, x.tensor) / to_integer(item.get()));
  }

  Torch torch;
  Reference parameter_type, function;
  Py_ssize_t capacity;
  Reference results{checked(PyDict_New())};
  Reference itemsize{checked(PyUnicode_InternFromString("itemsize"))};
};

PyObject* look_up(PyObject* self, PyObject* args) {
  return with_python_errors([&] { return from_capsule<Memo>(self).call(args); });
}

PyObject* memoize(PyObject* /*module*/, PyObject* arguments) {
  static PyMethodDef method = {"look_up", look_up, METH_VARARGS, nullptr};
  return with_python_errors([&] {
    PyObject *function, *getters, *objects, *parameter_type;
    Py_ssize_t capacity;
    checked(PyArg_ParseTuple(arguments, "OnOOO!", &function, &capacity, &getters, &objects,
                             &PyType_Type, &parameter_type));
    Torch torch = to_torch(to_functions<Getters>(getters), objects);
    const Reference self(
        to_capsule(Memo{std::move(torch), share(parameter_type), share(function), capacity}));
    return PyCFunction_New(&method, self.get());
  });
}

PyMethodDef methods[] = {{"memoize", memoize, METH_VARARGS, nullptr}, {}};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_memo", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace
}  // namespace cann_memo

PyMODINIT_FUNC PyInit__memo() { return PyModuleDef_Init(&cann_memo::definition); }
