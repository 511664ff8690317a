// What aclCreateTensor and its relatives describe.
#pragma once

#include <complex>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "nnopbase/dtypes.h"

struct aclTensor;
struct aclScalar;
struct aclIntArray;
struct aclTensorList;
struct aclOpExecutor;

namespace standin {

using Shape = std::vector<int64_t>;

enum Format : int32_t { kFormatNd = 2, kFormatFractalNz = 29 };

int64_t Product(const Shape& shape);
Shape ContiguousStrides(const Shape& shape);
std::string ToString(const Shape& shape);

struct Tensor {
  Shape shape;
  Shape strides;
  int64_t offset;
  Dtype dtype;
  Format format;
  Shape storage_shape;
  void* storage;

  int64_t Rank() const { return shape.size(); }
  bool IsEmpty() const { return Product(shape) == 0; }
  int64_t StorageBytes() const { return Product(storage_shape) * SizeOf(dtype); }
  bool IsContiguous() const;
  bool HasPrivateFormat() const;
};

using Scalar = std::variant<bool, int64_t, double, std::complex<double>>;
using Operand = std::variant<Tensor, Scalar>;
using TensorList = std::vector<const aclTensor*>;

}  // namespace standin
