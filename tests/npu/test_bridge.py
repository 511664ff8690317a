"""The C++ bridge alone, on a CANN made of Python callbacks. Needs neither torch_npu nor an NPU."""

import ctypes
import itertools
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int32, c_int64, c_uint64, c_void_p

import pytest
import torch

from torch_cann_ops.npu import _bridge

INTS = POINTER(c_int64)
STREAM = 77
TENSOR = (None, 4096, 24, 3, 27, torch.Size([2, 3]), [6, 2])


class Cann:
    """Keeps what each live handle holds. Creating handle number `failing` fails."""

    def __init__(self, failing=None, statuses=(0, 0), workspace=0):
        self.live, self.numbers, self.bad_frees, self.launched = {}, itertools.count(1), 0, None
        self.failing, self.statuses, self.workspace = failing, statuses, workspace
        self.freed = []
        self.message = ctypes.create_string_buffer(b"EZ1001 \xff")
        tensor = INTS, c_uint64, c_int32, INTS, c_int64, c_int32, INTS, c_uint64, c_void_p
        arguments = c_void_p, c_void_p, c_int64, c_char_p, c_void_p
        self.functions = [
            CFUNCTYPE(c_void_p, *tensor)(self.create_tensor),
            CFUNCTYPE(c_void_p, INTS, c_uint64)(lambda at, n: self.create("array", at[:n])),
            CFUNCTYPE(c_void_p, INTS, c_uint64)(lambda at, n: self.create("list", at[:n])),
            *map(self.destructor, ("tensor", "array", "list", "executor")),
            CFUNCTYPE(c_void_p)(lambda: ctypes.addressof(self.message)),
            CFUNCTYPE(c_int32, *arguments, INTS, INTS)(self.phase_one),
            CFUNCTYPE(c_int32, c_void_p, c_uint64, c_void_p, c_void_p)(self.phase_two),
        ]

    def create(self, kind, content):
        handle = next(self.numbers)
        if handle == self.failing:
            return None
        self.live[handle] = kind, content
        return handle

    def create_tensor(self, sizes, rank, dtype, strides, offset, layout, storage, dims, data):
        view = data, storage[:dims], offset, dtype, layout, sizes[:rank], strides[:rank]
        return self.create("tensor", view)

    def destructor(self, kind):
        return CFUNCTYPE(c_int32, c_void_p)(lambda handle: self.destroy(kind, handle))

    def destroy(self, kind, handle):
        found, content = self.live.pop(handle, (None, None))
        self.bad_frees += found != kind
        for tensor in content if found == "list" else ():
            self.destroy("tensor", tensor)
        return 0

    def phase_one(self, tensor, array, integer, text, tensors, workspace, executor):
        seen = self.live[tensor][1], self.live[array][1], integer, text, len(self.live[tensors][1])
        if self.statuses[0] == 0:
            workspace[0], executor[0] = self.workspace, self.create("executor", seen)
        return self.statuses[0]

    def phase_two(self, workspace, size, executor, stream):
        self.launched = self.live.pop(executor)[1], workspace, size, stream, len(self.live)
        return self.statuses[1]

    def launch(self, *arguments, allocate=None, stream=lambda: STREAM):
        *shared, one, two = (ctypes.cast(function, c_void_p).value for function in self.functions)
        arguments = arguments or (TENSOR, [5, -(2**40)], -1, "rint", [TENSOR, TENSOR])
        callbacks = allocate, self.freed.append, stream
        shared += [0, 0]  # this CANN keeps no state on the thread
        launcher = _bridge.launcher(shared, None, "op", "aclnnOp", one, two, *callbacks)
        try:
            _bridge.launch(launcher, arguments)
        finally:
            assert (self.live, self.bad_frees) == ({}, 0)


def test_arguments_arrive_and_outlive_phase_two():
    cann = Cann(workspace=100)
    cann.launch(allocate=lambda *request: {(100, STREAM): 8192}[request])
    view = 4096, [24], 3, 27, 2, [2, 3], [6, 2]
    planned = view, [5, -(2**40)], -1, b"rint", 2
    assert cann.launched == (planned, 8192, 100, STREAM, 5)
    assert cann.freed == [8192]


def test_the_workspace_is_freed_when_phase_two_fails():
    cann = Cann(statuses=(0, 42), workspace=100)
    with pytest.raises(_bridge.AclnnError):
        cann.launch(allocate=lambda *_: 8192)
    assert cann.freed == [8192]


def test_phase_two_runs_without_a_workspace():
    cann = Cann()
    cann.launch()
    assert cann.launched[1:3] == (None, 0)


@pytest.mark.parametrize(
    ("cann", "problem"),
    [
        (Cann(failing=1), "aclCreateTensor failed for aclnnOp"),
        (Cann(failing=2), "aclCreateIntArray failed for aclnnOp"),
        (Cann(failing=4), "aclCreateTensor failed for aclnnOp"),
        (Cann(failing=5), "aclCreateTensorList failed for aclnnOp"),
        (
            Cann(statuses=(161002, 0)),
            "aclnnOpGetWorkspaceSize failed with status 161002 (ACLNN_ERR_PARAM_INVALID)",
        ),
        (Cann(statuses=(0, 42)), "aclnnOp failed with status 42"),
    ],
)
def test_failures_free_everything(cann, problem):
    with pytest.raises(_bridge.AclnnError) as caught:
        cann.launch()
    assert str(caught.value) == f"op: {problem}: EZ1001 \N{REPLACEMENT CHARACTER}"


@pytest.mark.parametrize("callback", ["allocate", "stream"])
def test_an_error_between_the_phases_frees_the_executor(callback):
    def fail(*_):
        raise torch.OutOfMemoryError

    cann = Cann(workspace=100)
    with pytest.raises(torch.OutOfMemoryError):
        cann.launch(**{"allocate": lambda *_: 8192, callback: fail})
    assert cann.launched is None


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ([1.5], TypeError),
        ([2**63], OverflowError),
        (["\ud800"], UnicodeError),
        ([TENSOR[1:]], TypeError),
        ([(*TENSOR[:6], [1])], TypeError),
        ([[TENSOR, 1]], TypeError),
        ([[1, None]], TypeError),
        ([TENSOR] * 22, TypeError),
    ],
)
def test_bad_arguments_free_everything(arguments, error):
    with pytest.raises(error):
        Cann().launch(TENSOR, *arguments)


def test_a_launcher_counts_its_addresses():
    with pytest.raises(TypeError, match="wrong number of addresses"):
        _bridge.launcher([1] * 7, None, "op", "aclnnOp", 1, 1, None, None, None)


def test_find():
    library = _bridge.__file__.encode()
    assert _bridge.find(library, "PyInit__bridge")[1] == _bridge.__file__
    assert _bridge.find(library, "aclnnArgMin") is None
    assert _bridge.find(b"libabsent.so", "aclnnArgMin") is None
