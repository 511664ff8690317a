#include "nnopbase/descriptors.h"

#include <algorithm>

#include "nnopbase/handles.h"

namespace standin {
namespace {

// NCHW, NHWC, ND, HWCN, NDHWC, NCDHW, NC and NCL.
constexpr int32_t kPublicFormats[] = {0, 1, 2, 16, 27, 30, 35, 47};

Scalar ReadScalar(const void* value, Dtype dtype) {
  switch (dtype) {
    case kBool:
      return *static_cast<const bool*>(value);
    case kI32:
      return int64_t{*static_cast<const int32_t*>(value)};
    case kI64:
    case kU64:
      return *static_cast<const int64_t*>(value);
    case kF32:
      return double{*static_cast<const float*>(value)};
    case kF64:
      return *static_cast<const double*>(value);
    case kC128:
      return *static_cast<const std::complex<double>*>(value);
    default:
      throw Refusal{kInvalidParameter, std::string(NameOf(dtype)) + " scalars are not modelled"};
  }
}

// A constructor reports failure with a null handle.
template <typename Handle, typename Make>
Handle* Create(const char* function, Make make) {
  Handle* handle = nullptr;
  Entry(function, [&] { handle = Handles<Handle>().Open(make()); });
  return handle;
}

template <typename Handle>
int32_t Destroy(const char* function, const Handle* handle) {
  if (handle == nullptr) return kSuccess;
  return Entry(function, [&] { Handles<Handle>().Close(handle); });
}

}  // namespace

int64_t Product(const Shape& shape) {
  int64_t product = 1;
  for (const int64_t size : shape) product *= size;
  return product;
}

Shape ContiguousStrides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim > 1; --dim) {
    strides[dim - 2] = strides[dim - 1] * shape[dim - 1];
  }
  return strides;
}

std::string ToString(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

bool Tensor::IsContiguous() const {
  const Shape expected = ContiguousStrides(shape);
  for (int64_t dim = 0; dim < Rank(); ++dim) {
    if (shape[dim] > 1 && strides[dim] != expected[dim]) return false;
  }
  return true;
}

bool Tensor::HasPrivateFormat() const { return std::ranges::count(kPublicFormats, format) == 0; }

extern "C" {

aclTensor* aclCreateTensor(const int64_t* sizes, uint64_t rank, Dtype dtype, const int64_t* strides,
                           int64_t offset, Format format, const int64_t* storage_sizes,
                           uint64_t storage_rank, void* storage) {
  return Create<aclTensor>(__func__, [&] {
    REQUIRE((sizes != nullptr || rank == 0) && (storage_sizes != nullptr || storage_rank == 0),
            kNullParameter, "the sizes are null");
    const Shape shape(sizes, sizes + rank);
    return Tensor{
        .shape = shape,
        .strides = strides != nullptr ? Shape(strides, strides + rank) : ContiguousStrides(shape),
        .offset = offset,
        .dtype = dtype,
        .format = format,
        .storage_shape = Shape(storage_sizes, storage_sizes + storage_rank),
        .storage = storage,
    };
  });
}

aclScalar* aclCreateScalar(const void* value, Dtype dtype) {
  return Create<aclScalar>(__func__, [&] { return ReadScalar(value, dtype); });
}

aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t size) {
  return Create<aclIntArray>(__func__, [&] { return Shape(values, values + size); });
}

aclTensorList* aclCreateTensorList(const aclTensor* const* tensors, uint64_t size) {
  return Create<aclTensorList>(__func__, [&] { return TensorList(tensors, tensors + size); });
}

int32_t aclDestroyTensor(const aclTensor* tensor) { return Destroy(__func__, tensor); }

int32_t aclDestroyScalar(const aclScalar* scalar) { return Destroy(__func__, scalar); }

int32_t aclDestroyIntArray(const aclIntArray* array) { return Destroy(__func__, array); }

// A list owns its tensors.
int32_t aclDestroyTensorList(const aclTensorList* list) {
  if (list == nullptr) return kSuccess;
  return Entry(__func__, [&] {
    for (const aclTensor* tensor : Handles<aclTensorList>().Close(list)) aclDestroyTensor(tensor);
  });
}

int32_t aclDestroyAclOpExecutor(aclOpExecutor* executor) { return Destroy(__func__, executor); }

}  // extern "C"
}  // namespace standin
