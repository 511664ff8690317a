#include "launcher.h"

namespace cann_npu {
namespace {

TensorView to_view(PyObject* object, Addresses& addresses) {
  if (!PyTuple_Check(object) || PyTuple_Size(object) != 7) {
    throw std::invalid_argument("a tensor must be described by a tuple of 7 items");
  }
  const auto item = [&](int position) { return PyTuple_GetItem(object, position); };
  addresses.push_back(to_pointer(item(1)));
  TensorView view{to_integer(item(2)), to_integer(item(3)),
                  static_cast<int32_t>(to_integer(item(4))), to_vector(item(5), to_integer),
                  to_vector(item(6), to_integer)};
  if (view.sizes.size() != view.strides.size()) {
    throw std::invalid_argument("a tensor must have one stride for each size");
  }
  return view;
}

// From the caching allocator, which reuses memory in stream order: so it may go once the launch is
// issued.
class Workspace {
 public:
  Workspace(const Launcher& launcher, unsigned long long bytes, Handle stream)
      : free_(launcher.free.get()) {
    if (bytes == 0) return;
    number_.reset(checked(
        PyObject_CallFunction(launcher.allocate.get(), "KN", bytes, PyLong_FromVoidPtr(stream))));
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

// From the allocator that torch_npu keeps for its queue's thread. The caching one has moved on by
// then, and would hand out memory that tasks still in the queue will use.
class QueueWorkspace {
 public:
  QueueWorkspace(const TensorFunctions& torch, uint64_t bytes, Handle stream)
      : tensor_(nullptr, torch.delete_tensor) {
    if (bytes == 0) return;
    tensor_.reset(new Tensor(torch.allocate_workspace(bytes, stream)));
    // That tensor has no elements, and so no address.
    const int64_t one = 1;
    Tensor* view;
    check(torch.reinterpret(tensor_.get(), 1, &one, &one, 0, &view));
    tensor_.reset(view);
    address_ = get(torch.data, *view);
  }

  void* address() const { return address_; }

 private:
  OwnedTensor tensor_;
  void* address_ = nullptr;
};

}  // namespace

Arguments to_arguments(PyObject* sequence, Addresses& addresses) {
  const auto view = [&](PyObject* object) { return to_view(object, addresses); };
  return to_vector(sequence, [&](PyObject* argument) -> Arguments::value_type {
    if (PyTuple_Check(argument)) return view(argument);
    if (PyUnicode_Check(argument)) return checked(PyUnicode_AsUTF8AndSize(argument, nullptr));
    if (!PyList_Check(argument)) return to_integer(argument);
    if (PyList_Size(argument) > 0 && PyTuple_Check(PyList_GetItem(argument, 0))) {
      return to_vector(argument, view);
    }
    return to_vector(argument, to_integer);
  });
}

void Launcher::launch(const Arguments& arguments, const Addresses& addresses) const {
  const auto call = std::make_shared<Call>(function, std::this_thread::get_id());
  uint64_t bytes;
  Handle stream = nullptr;
  {
    const WithoutGil released;
    bytes = call->plan(arguments, addresses);
    if (is_queued()) stream = queue.stream();
  }
  if (!is_queued()) {
    stream = to_pointer(Reference(checked(PyObject_CallNoArgs(drained_stream.get()))).get());
  }
  const Workspace workspace(*this, bytes, stream);
  const auto phase_two = [call, address = workspace.address(), stream] {
    call->launch(address, stream);
  };
  const WithoutGil released;
  is_queued() ? queue.submit(function->label, phase_two) : phase_two();
}

void Launcher::defer(std::shared_ptr<const Arguments> arguments, Addresses addresses,
                     const TensorFunctions& tensors) const {
  const WithoutGil released;
  queue.submit(function->label, [function = function, arguments = std::move(arguments),
                                 addresses = std::move(addresses), &tensors,
                                 stream = queue.stream(), caller = std::this_thread::get_id()] {
    Call call(function, caller);
    const uint64_t bytes = call.plan(*arguments, addresses);
    call.launch(QueueWorkspace(tensors, bytes, stream).address(), stream);
  });
}

}  // namespace cann_npu
