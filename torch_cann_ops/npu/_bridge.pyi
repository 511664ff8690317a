from collections.abc import Callable, Sequence
from typing import TypeAlias

from torch import Tensor

# The tensor, which this keeps alive; its storage's address and size; then the offset, aclDataType,
# sizes and strides of the view. Sizes, strides and offsets count elements.
_Descriptor: TypeAlias = tuple[Tensor, int, int, int, int, Sequence[int], Sequence[int]]
# An aclTensor, aclTensorList, aclIntArray, integer or bool, or C string.
_Argument: TypeAlias = _Descriptor | list[_Descriptor] | list[int] | int | str

CAN_USE_TASK_QUEUE: bool

class AclnnError(RuntimeError): ...

def find(library: bytes, symbol: str, /) -> tuple[int, str] | None:
    """The symbol's address and the file that defines it, in a library or in what that links."""

def connect(cann: Sequence[int], task_queue: Sequence[int] | None, /) -> object:
    """Bundle the addresses of the functions in csrc/npu/cann.h and task_queue.h."""

def launch(
    connection: object,
    op: str,
    function: str,
    phase_one: int,
    phase_two: int,
    allocate: Callable[[int, int], int],
    free: Callable[[int], None],
    drained_stream: Callable[[], int],
    arguments: tuple[_Argument, ...],
    addresses: list[int] = ...,
    /,
) -> None:
    """Run both phases on the current device. ``drained_stream`` serves where there is no queue.

    ``allocate`` takes the workspace's size and the stream, and gives its address.
    With ``addresses``, each descriptor starts with the position of its storage's address there.
    """
