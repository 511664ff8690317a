"""Calls aclnn functions through ctypes, with none of the guards that a real caller has."""

import ctypes
import functools
from typing import NamedTuple

import torch

HIFLOAT8, E5M2, E4M3FN = 34, 35, 36
FORMAT_ND, FORMAT_FRACTAL_NZ = 2, 29
NPU_ARCH_ATTRIBUTE = 601
ACL_DTYPES = {
    torch.float32: 0,
    torch.float16: 1,
    torch.int8: 2,
    torch.int32: 3,
    torch.uint8: 4,
    torch.int16: 6,
    torch.uint16: 7,
    torch.int64: 9,
    torch.float64: 11,
    torch.bool: 12,
    torch.bfloat16: 27,
    torch.float8_e5m2: E5M2,
}


class Handle(ctypes.c_void_p):
    """A pointer that ctypes does not turn into an int when a function returns it."""


class AclError(Exception):
    """Reads "STATUS: message"."""


class Described(NamedTuple):
    """A tensor whose descriptor says something else than the tensor itself would."""

    tensor: torch.Tensor
    dtype: int | None = None
    format: int = FORMAT_ND
    storage_size: int | None = None


@functools.cache
def cann() -> ctypes.CDLL:
    """The all-in-one library, through which the runtime and the descriptors are found too."""
    library = ctypes.CDLL("libopapi.so")
    for create in ("aclCreateTensor", "aclCreateIntArray", "aclCreateTensorList"):
        getattr(library, create).restype = Handle
    library.aclGetRecentErrMsg.restype = ctypes.c_char_p
    return library


def check(status: int) -> None:
    if status != 0:
        raise AclError(f"{status}: {cann().aclGetRecentErrMsg().decode()}")


def chip() -> str:
    """The family of the chip, from the architecture that the runtime reports."""
    arch = ctypes.c_int64()
    check(cann().aclrtGetDeviceInfo(0, NPU_ARCH_ATTRIBUTE, ctypes.byref(arch)))
    return {1001: "910", 2002: "310P", 2201: "910B", 3002: "310B", 3510: "950"}[arch.value]


def create_tensor(value: torch.Tensor | Described) -> Handle:
    tensor, dtype, layout, size = value if isinstance(value, Described) else Described(value)
    storage = tensor.untyped_storage()
    return cann().aclCreateTensor(
        *_array(ctypes.c_int64, tensor.shape),
        ACL_DTYPES[tensor.dtype] if dtype is None else dtype,
        _array(ctypes.c_int64, tensor.stride())[0],
        ctypes.c_int64(tensor.storage_offset()),
        layout,
        *_array(ctypes.c_int64, [size or storage.nbytes() // tensor.itemsize]),
        Handle(storage.data_ptr()),
    )


def create_list(tensors: list[Handle]) -> Handle:
    return cann().aclCreateTensorList(*_array(Handle, tensors))


def plan(function: str, *arguments: object) -> tuple[int, Handle]:
    """Runs phase 1, and returns the workspace size and the executor."""
    size, executor = ctypes.c_uint64(), Handle()
    phase_one = getattr(cann(), f"{function}GetWorkspaceSize")
    check(phase_one(*arguments, ctypes.byref(size), ctypes.byref(executor)))
    return size.value, executor


def launch(function: str, workspace: torch.Tensor, executor: Handle, stream=None) -> None:
    """Runs phase 2, by default on the current stream."""
    raw_stream = Handle((stream or torch.npu.current_stream()).npu_stream)
    size = ctypes.c_uint64(workspace.nbytes)
    check(getattr(cann(), function)(Handle(workspace.data_ptr()), size, executor, raw_stream))


def call(function: str, *arguments: object) -> None:
    """Runs both phases. A tuple of ints is an aclIntArray, and a list an aclTensorList."""
    converted = [_convert(argument) for argument in arguments]
    try:
        size, executor = plan(function, *(value for value, _ in converted))
        launch(function, torch.empty(size, dtype=torch.uint8, device="npu"), executor)
    finally:
        for value, destroy in converted:
            if destroy is not None:
                check(destroy(value))


def _array(item_type, values):
    return (item_type * len(values))(*values), ctypes.c_uint64(len(values))


def _convert(argument):
    """Returns the C value, and the function that destroys it."""
    if isinstance(argument, torch.Tensor | Described):
        return create_tensor(argument), cann().aclDestroyTensor
    if isinstance(argument, list):
        return create_list([create_tensor(item) for item in argument]), cann().aclDestroyTensorList
    if isinstance(argument, tuple):
        array = cann().aclCreateIntArray(*_array(ctypes.c_int64, argument))
        return array, cann().aclDestroyIntArray
    return argument.encode() if isinstance(argument, str) else ctypes.c_int64(argument), None
