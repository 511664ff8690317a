// Shows a call to a Python function, as (op name, overload name, every argument).
#pragma once

#include <torch/csrc/DynamicTypes.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/csrc/utils/tensor_memoryformats.h>

#include "host.h"

namespace emulator {

using Arguments = c10::ArrayRef<c10::IValue>;

inline py::object borrowed(void* object) {
  return py::reinterpret_borrow<py::object>(static_cast<PyObject*>(object));
}

inline bool is_wrapped_number(const at::Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->is_wrapped_number();
}

inline py::object to_python(const c10::IValue& value) {
  if (value.isTensor()) {
    const auto& tensor = value.toTensor();
    if (!tensor.defined()) return py::none();
    return is_wrapped_number(tensor) ? to_python(tensor.item()) : py::cast(tensor);
  }
  if (value.isBool()) return py::bool_(value.toBool());
  if (value.isInt()) return py::int_(value.toInt());
  if (value.isDouble()) return py::float_(value.toDouble());
  if (value.isComplexDouble()) return py::cast(value.toComplexDouble());
  if (value.isString()) return py::str(value.toStringRef());
  if (value.isDevice()) return py::cast(value.toDevice());
  if (value.isGenerator()) return py::cast(value.toGenerator());
  if (!value.isList()) return py::none();
  py::list list;
  for (const auto& item : value.toListRef()) list.append(to_python(item));
  return std::move(list);
}

// Dtypes, layouts and memory formats travel as integers, and only the schema tells them apart.
inline py::object to_python(const c10::IValue& value, const c10::Argument& argument) {
  if (!value.isInt()) return to_python(value);
  const auto* optional = argument.real_type()->castRaw<c10::OptionalType>();
  switch ((optional ? optional->getElementType() : argument.real_type())->kind()) {
    case c10::TypeKind::ScalarTypeType:
      return borrowed(torch::getTHPDtype(value.toScalarType()));
    case c10::TypeKind::LayoutType:
      return borrowed(torch::getTHPLayout(value.toLayout()));
    case c10::TypeKind::MemoryFormatType:
      return borrowed(torch::utils::getTHPMemoryFormat(value.toMemoryFormat()));
    default:
      return to_python(value);
  }
}

// The caller holds the GIL.
inline py::object show(py::handle function, const c10::OperatorHandle& op, Arguments arguments) {
  py::list values;
  for (size_t i = 0; i < arguments.size(); ++i) {
    values.append(to_python(arguments[i], op.schema().arguments()[i]));
  }
  return function(op.schema().name(), op.schema().overload_name(), values);
}

}  // namespace emulator
