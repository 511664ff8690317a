from collections.abc import Callable, Sequence
from typing import Any, NewType, TypeAlias

from torch import Tensor

# The tensor, which this keeps alive; its storage's address and size; then the offset, aclDataType,
# sizes and strides of the view. Sizes, strides and offsets count elements.
_Descriptor: TypeAlias = tuple[Tensor, int, int, int, int, Sequence[int], Sequence[int]]
# An aclTensor, aclTensorList, aclIntArray, integer or bool, or C string.
_Argument: TypeAlias = _Descriptor | list[_Descriptor] | list[int] | int | str
_Launcher = NewType("_Launcher", object)
_Plan = NewType("_Plan", object)

CAN_USE_TASK_QUEUE: bool

class AclnnError(RuntimeError): ...

def find(library: bytes, symbol: str, /) -> tuple[int, str] | None:
    """The symbol's address and the file that defines it, in a library or in what that links."""

def launcher(
    cann: Sequence[int],
    task_queue: Sequence[int] | None,
    op: str,
    function: str,
    phase_one: int,
    phase_two: int,
    allocate: Callable[[int, int], int],
    free: Callable[[int], None],
    drained_stream: Callable[[], int],
    /,
) -> _Launcher:
    """Bundle an aclnn function with the addresses of those in csrc/npu/cann.h and task_queue.h.

    ``allocate`` takes the workspace's size and the stream, and gives its address.
    ``drained_stream`` serves where there is no queue.
    """

def launch(launcher: _Launcher, arguments: Sequence[_Argument], /) -> None:
    """Run both phases on the current device."""

def connect_tensors(addresses: Sequence[int], objects: tuple[object, ...], /) -> None:
    """Give the addresses of the functions in csrc/npu/tensors.h, which replayers need."""

def plan(
    launcher: _Launcher,
    arguments: Sequence[_Argument],
    owners: Sequence[int],
    offsets: Sequence[int],
    results: Sequence[tuple[Tensor, Sequence[int]]],
    returns_list: bool,
    deferred: bool,
    /,
) -> _Plan:
    """A launch to repeat on other tensors, as in csrc/npu/replay.h."""

def replayer(
    kernel: Callable[..., Any],
    learn: Callable[..., Any],
    plans: dict[bytes, _Plan | None],
    is_watched: Callable[[], object],
    /,
) -> Callable[..., Any]:
    """A kernel that follows the plan for its arguments' layouts, unless ``is_watched()``.

    For new layouts it returns ``learn(key, args[, kwargs])``; for all else, what ``kernel`` does.
    """
