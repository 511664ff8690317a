// The Python binding, in the stable ABI. Built once for each instruction set, as CANN_MODULE, so
// that no code for one can be linked into another.
#include <Python.h>

#include <new>
#include <vector>

#include "kernels.h"

namespace cann_cpu {
namespace {

// These are "O&" converters for PyArg_ParseTuple: they return 0 with an exception set.

int to_pointer(PyObject* object, void* result) {
  *static_cast<char**>(result) = static_cast<char*>(PyLong_AsVoidPtr(object));
  return !PyErr_Occurred();
}

int to_dtype(PyObject* object, void* result) {
  *static_cast<DType*>(result) = DType(PyLong_AsLong(object));
  return !PyErr_Occurred();
}

template <class T>
int to_vector(PyObject* object, void* result) {
  const bool is_tuple = PyTuple_Check(object);
  const Py_ssize_t size = is_tuple ? PyTuple_Size(object) : PyList_Size(object);
  if (size < 0) return 0;
  auto& values = *static_cast<std::vector<T>*>(result);
  try {
    values.resize(size);
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory(), 0;
  }
  for (Py_ssize_t i = 0; i < size; ++i) {
    values[i] =
        T(PyLong_AsLongLong(is_tuple ? PyTuple_GetItem(object, i) : PyList_GetItem(object, i)));
  }
  return !PyErr_Occurred();
}

constexpr auto to_integers = to_vector<int64_t>;
constexpr auto to_pointers = to_vector<char*>;

int to_input(PyObject* object, void* result) {
  Input& x = *static_cast<Input*>(result);
  long long item;
  if (!PyArg_ParseTuple(object, "O&O&LO&O&", to_pointer, &x.data, to_dtype, &x.dtype, &item,
                        to_integers, &x.shape, to_integers, &x.strides)) {
    return 0;
  }
  x.item = item;
  return 1;
}

template <class Kernel>
PyObject* run_without_gil(Kernel kernel) {
  PyThreadState* state = PyEval_SaveThread();
  try {
    kernel();
  } catch (const std::bad_alloc&) {
    PyEval_RestoreThread(state);
    return PyErr_NoMemory();
  }
  PyEval_RestoreThread(state);
  return Py_BuildValue("");
}

PyObject* py_argmin(PyObject*, PyObject* args) {
  Input x;
  char* out;
  DType out_dtype;
  int dim, threads;
  if (!PyArg_ParseTuple(args, "O&iO&O&i", to_input, &x, &dim, to_pointer, &out, to_dtype,
                        &out_dtype, &threads)) {
    return nullptr;
  }
  return run_without_gil([&] { argmin(x, dim, out, out_dtype, threads); });
}

PyObject* py_broadcast_to(PyObject*, PyObject* args) {
  Input x;
  std::vector<int64_t> shape;
  char* out;
  int threads;
  if (!PyArg_ParseTuple(args, "O&O&O&i", to_input, &x, to_integers, &shape, to_pointer, &out,
                        &threads)) {
    return nullptr;
  }
  return run_without_gil([&] { broadcast_to(x, shape, out, threads); });
}

PyObject* py_split_v(PyObject*, PyObject* args) {
  Input x;
  std::vector<int64_t> sizes;
  std::vector<char*> outs;
  int dim, threads;
  if (!PyArg_ParseTuple(args, "O&O&iO&i", to_input, &x, to_integers, &sizes, &dim, to_pointers,
                        &outs, &threads)) {
    return nullptr;
  }
  return run_without_gil([&] { split_v(x, sizes, dim, outs, threads); });
}

PyObject* py_div(PyObject*, PyObject* args) {
  Input x, divisor;
  char* out;
  DType out_dtype;
  int threads;
  if (!PyArg_ParseTuple(args, "O&O&O&O&i", to_input, &x, to_input, &divisor, to_pointer, &out,
                        to_dtype, &out_dtype, &threads)) {
    return nullptr;
  }
  return run_without_gil([&] { div(x, divisor, out, out_dtype, threads); });
}

PyObject* py_grouped_quant_max(PyObject*, PyObject* args) {
  Input x, scale;
  std::vector<int64_t> ends;
  char *y, *amax;
  DType y_dtype;
  int hybrid, threads;
  if (!PyArg_ParseTuple(args, "O&O&O&pO&O&O&i", to_input, &x, to_input, &scale, to_integers, &ends,
                        &hybrid, to_pointer, &y, to_dtype, &y_dtype, to_pointer, &amax, &threads)) {
    return nullptr;
  }
  return run_without_gil(
      [&] { grouped_quant_max(x, scale, ends, hybrid, y, y_dtype, amax, threads); });
}

PyObject* py_grouped_dequant(PyObject*, PyObject* args) {
  Input y, scale;
  std::vector<int64_t> ends;
  char* out;
  DType out_dtype;
  int threads;
  if (!PyArg_ParseTuple(args, "O&O&O&O&O&i", to_input, &y, to_input, &scale, to_integers, &ends,
                        to_pointer, &out, to_dtype, &out_dtype, &threads)) {
    return nullptr;
  }
  return run_without_gil([&] { grouped_dequant(y, scale, ends, out, out_dtype, threads); });
}

PyObject* py_dynamic_quant(PyObject*, PyObject* args) {
  Input x;
  double target;
  char *y, *scales;
  DType y_dtype;
  int multiplies, threads;
  if (!PyArg_ParseTuple(args, "O&dpO&O&O&i", to_input, &x, &target, &multiplies, to_pointer, &y,
                        to_dtype, &y_dtype, to_pointer, &scales, &threads)) {
    return nullptr;
  }
  return run_without_gil(
      [&] { dynamic_quant(x, target, multiplies, y, y_dtype, scales, threads); });
}

PyObject* py_dynamic_mx_quant(PyObject*, PyObject* args) {
  Input x;
  char *y, *scales;
  DType y_dtype;
  int scales_up, ties_away, threads;
  if (!PyArg_ParseTuple(args, "O&ppO&O&O&i", to_input, &x, &scales_up, &ties_away, to_pointer, &y,
                        to_dtype, &y_dtype, to_pointer, &scales, &threads)) {
    return nullptr;
  }
  const MxRounding rounding{bool(scales_up), bool(ties_away)};
  return run_without_gil([&] { dynamic_mx_quant(x, rounding, y, y_dtype, scales, threads); });
}

PyObject* instruction_sets(PyObject*, PyObject*) {
#if defined(__x86_64__)
  // The first CPUs with AVX-512 lack VBMI. They also slow their clocks for wide vectors.
  if (__builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    return Py_BuildValue("[sss]", "baseline", "avx2", "avx512");
  }
  // The AVX2 build also uses F16C, which came a generation earlier.
  if (__builtin_cpu_supports("avx2")) return Py_BuildValue("[ss]", "baseline", "avx2");
#endif
  return Py_BuildValue("[s]", "baseline");
}

PyObject* has_openmp(PyObject*, PyObject*) {
#if defined(_OPENMP)
  return PyBool_FromLong(1);
#else
  return PyBool_FromLong(0);
#endif
}

PyMethodDef methods[] = {
    {"argmin", py_argmin, METH_VARARGS, nullptr},
    {"broadcast_to", py_broadcast_to, METH_VARARGS, nullptr},
    {"split_v", py_split_v, METH_VARARGS, nullptr},
    {"div", py_div, METH_VARARGS, nullptr},
    {"grouped_quant_max", py_grouped_quant_max, METH_VARARGS, nullptr},
    {"grouped_dequant", py_grouped_dequant, METH_VARARGS, nullptr},
    {"dynamic_quant", py_dynamic_quant, METH_VARARGS, nullptr},
    {"dynamic_mx_quant", py_dynamic_mx_quant, METH_VARARGS, nullptr},
    {"instruction_sets", instruction_sets, METH_NOARGS, nullptr},
    {"has_openmp", has_openmp, METH_NOARGS, nullptr},
    {nullptr, nullptr, 0, nullptr},
};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "cpu_kernels", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace
}  // namespace cann_cpu

#define CANN_PASTE(a, b) a##b
#define CANN_INIT(name) CANN_PASTE(PyInit_, name)

PyMODINIT_FUNC CANN_INIT(CANN_MODULE)() { return PyModuleDef_Init(&cann_cpu::definition); }
