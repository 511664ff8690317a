"""The one way to launch an aclnn function."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from .._torch_private import LAYOUT_OBJECTS
from ..routing import settings
from . import _bridge, symbols
from ._bridge import AclnnError
from ._torch_npu_private import current_device, raw_allocator

if TYPE_CHECKING:
    from ._bridge import _Argument, _Descriptor, _Launcher

__all__ = [
    "DTYPES",
    "MAX_RANK",
    "AclnnError",
    "Launch",
    "describe",
    "launch",
    "recording",
    "uses_task_queue",
    "view",
]

MAX_RANK = 8

Launch = tuple["_Launcher", tuple["_Argument", ...]]
_recorded: ContextVar[list[Launch] | None] = ContextVar("launches", default=None)

# aclDataType, from runtime/include/external/acl/acl_base_rt.h. Other dtypes travel as one of these.
DTYPES = {
    torch.float32: 0,
    torch.float16: 1,
    torch.int8: 2,
    torch.int32: 3,
    torch.uint8: 4,
    torch.int16: 6,
    torch.int64: 9,
    torch.float64: 11,
    torch.bfloat16: 27,
}


def describe(tensor: Tensor) -> "_Descriptor":
    """A tensor as it is, for :func:`launch`."""
    if tensor.is_contiguous() and not tensor.storage_offset():
        # The usual case, which can do without a Python object for the storage.
        code = DTYPES[tensor.dtype]
        return tensor, tensor.data_ptr(), tensor.numel(), 0, code, tensor.shape, tensor.stride()
    return view(tensor, tensor.dtype, tensor.shape, tensor.stride())


def view(
    tensor: Tensor,
    dtype: torch.dtype,
    sizes: Sequence[int],
    strides: Sequence[int],
    start: int = 0,
    acl_type: int | None = None,
) -> "_Descriptor":
    """A tensor's memory as elements of a dtype whose size divides that of its own.

    ``start`` counts them from the tensor's first byte. ``acl_type`` names the dtype to CANN.
    """
    storage, size = tensor.untyped_storage(), dtype.itemsize
    offset = int(tensor.storage_offset()) * tensor.itemsize // size + start
    code = DTYPES[dtype] if acl_type is None else acl_type
    return tensor, storage.data_ptr(), storage.nbytes() // size, offset, code, sizes, strides


def launch(op: str, function: str, *arguments: "_Argument") -> None:
    """Run an aclnn function on the current stream of its first argument's device.

    The arguments are those of its ``GetWorkspaceSize``, without the last two.
    """
    device = arguments[0][0].get_device()  # type: ignore[index, union-attr]
    launcher = _launcher(op, function)
    if device == current_device():
        _bridge.launch(launcher, arguments)
    else:
        with torch.get_device_module("npu").device(device):
            _bridge.launch(launcher, arguments)
    if (launches := _recorded.get()) is not None:
        launches.append((launcher, arguments))


@contextlib.contextmanager
def recording() -> Iterator[list[Launch]]:
    """Collect this thread's launches."""
    launches: list[Launch] = []
    token = _recorded.set(launches)
    try:
        yield launches
    finally:
        _recorded.reset(token)


def uses_task_queue() -> bool:
    """Whether launches join torch_npu's task queue, or wait for it to empty and go directly."""
    return not settings.current("direct_launch") and symbols.find_task_queue() is not None


@functools.cache
def _launcher(op: str, function: str) -> "_Launcher":
    phases = symbols.find_phases(function)
    if phases is None:
        raise AclnnError(_not_found(op, function))
    for name in symbols.SHARED_FUNCTIONS:
        if symbols.find(name) is None and name not in symbols.OPTIONAL_FUNCTIONS:
            raise AclnnError(_not_found(op, name))
    found = map(symbols.find, (*symbols.SHARED_FUNCTIONS, *symbols.THREAD_STATE_FUNCTIONS))
    shared = [symbol.address if symbol else 0 for symbol in found]
    # Until it is connected, the bridge repeats no launch and calls none of these private functions.
    if not settings.current("direct_launch") and (readers := symbols.find_tensor_functions()):
        _bridge.connect_tensors(readers, LAYOUT_OBJECTS)
    queue = symbols.find_task_queue() if uses_task_queue() else None
    one, two = (phase.address for phase in phases)
    return _bridge.launcher(
        shared, queue, op, function, one, two, *raw_allocator(), _drained_stream
    )


def _drained_stream() -> int:
    """Reading this attribute waits until torch_npu's queue is empty, but not for the device."""
    stream: int = torch.get_device_module("npu").current_stream().npu_stream
    return stream


def _not_found(op: str, name: str) -> str:
    return (
        f"{op}: {name} is in none of {', '.join(symbols.search_order())}. "
        "Run `python -m torch_cann_ops doctor`"
    )
