"""The emulated card's C++ (csrc/). A device index of -1 means the current device."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

MAX_DEVICES: int

def install(devices: int, capacity: int, /) -> None:
    """Register the device with PyTorch. Each reports ``capacity`` bytes, which is no limit."""

def register_kernel(
    name: str,
    *,
    launches: bool = True,
    portable: bool = False,
    host_scalars: bool = True,
    unchecked: Sequence[str] = (),
    substitute: str | None = None,
    own_first: bool = False,
) -> None:
    """Run an overload, such as ``"aten::add.Tensor"``, with its CPU kernel, as one call.

    An op that ``launches`` nothing is not observed or captured. A ``portable`` kernel is given the
    device's tensors, and any other gets CPU views of them. ``unchecked`` names the arguments that
    may be on another device, as any 0-d CPU operand may with ``host_scalars``. ``substitute`` names
    an op whose CPU kernel runs instead: with ``own_first``, only once its own has raised.
    """

def register_autocast(name: str, policy: int, /) -> None: ...

# The current device and streams belong to the thread. Stream 0 is the default one.
def device_count() -> int: ...
def current_device() -> int: ...
def set_device(index: int, /) -> None: ...
def current_stream(index: int, /) -> int: ...
def set_stream(index: int, stream_id: int, /) -> None: ...

# The bytes of live storages, not rounded.
def memory_allocated(index: int, /) -> int: ...
def max_memory_allocated(index: int, /) -> int: ...
def reset_peak_memory(index: int, /) -> None: ...
def host_view(tensor: torch.Tensor, /) -> torch.Tensor:
    """A CPU tensor on the same memory, which it keeps alive. A CPU tensor is returned as it is."""

def adopt(tensor: torch.Tensor, /) -> torch.Tensor:
    """A tensor on the current device that takes over the memory of a new CPU tensor."""

def default_generator(index: int, /) -> torch.Generator: ...
def host_generator() -> torch.Generator:
    """A CPU generator for one call to draw from. It advances the current device's generator."""

def set_observer(observer: Callable[[str, str, list[Any]], int | None] | None, /) -> None:
    """See :func:`calls.observe`. It is given the op's name, its overload's, and every argument."""

def set_unobserved(value: bool, /) -> bool:
    """Whether this thread's calls are hidden from the observer. Returns the last value."""

def count_into(counters: memoryview, /) -> None:
    """Each tally is an index into these int64s from now on. One beyond them is not counted."""

def is_capturing() -> bool: ...
def refuse_wait_in_capture(name: str, /) -> None:
    """Raise if a graph is being captured. For functions such as ``synchronize``."""

def begin_capture(
    check: Callable[[str, str, list[Any] | None], None], calls: list[Callable[[], object]], /
) -> None:
    """From now on, each call appends to ``calls`` a function that makes it again.

    ``check`` is called first, as an observer is; for an explicit wait, with no arguments.
    """

def end_capture() -> None: ...
