"""What the stand-in saw, and failures on request, from inside a process that runs on it."""

import contextlib
import ctypes
import dataclasses
import functools
import json
import sys
from collections.abc import Iterator
from typing import NamedTuple

from .installation import is_active

POISON = 0xCD
"""Every byte of fresh device memory. Blocks that torch_npu reuses keep what they held."""


class Cast(NamedTuple):
    """A cast that CANN inserts before or after an op's kernel."""

    source: str
    target: str
    core: str


@dataclasses.dataclass(frozen=True)
class Launch:
    """One successful phase 2 of an aclnn function."""

    function: str
    dtype: str  # Of the main input, by PyTorch's name: "float32".
    core: str | None  # "ai_core", "ai_cpu", or None for an empty input or a plain memory copy.
    casts: tuple[Cast, ...]
    device: int
    stream: int  # Equals `torch.npu.Stream.npu_stream`.
    library: str  # The file that the function was found in: "libopapi_math.so".

    @property
    def uses_ai_cpu(self) -> bool:
        """Whether the kernel, or a cast around it, runs on the AI CPU."""
        return "ai_cpu" in (self.core, *(cast.core for cast in self.casts))

    @property
    def widens(self) -> bool:
        """Whether CANN casts an operand to int64 first."""
        return any(cast.target == "int64" for cast in self.casts)


@dataclasses.dataclass
class Recording:
    """What happened inside a `record` block. It is filled in when the block ends."""

    launches: list[Launch] = dataclasses.field(default_factory=list)
    synchronizations: int = 0  # Host waits for a stream, an event or a device.

    @property
    def functions(self) -> list[str]:
        return [launch.function for launch in self.launches]


class Handles(NamedTuple):
    """How many handles of each kind have been created and not destroyed."""

    tensors: int = 0
    scalars: int = 0
    arrays: int = 0
    lists: int = 0
    executors: int = 0


@contextlib.contextmanager
def record() -> Iterator[Recording]:
    """Records every thread's launches and synchronisations. A graph replay is not a launch."""
    library = _library()
    recording = Recording()
    _drain_task_queues()
    synchronizations = library.standinSynchronizations()
    mark = library.standinStartRecording()
    try:
        yield recording
    finally:
        _drain_task_queues()
        lines = library.standinStopRecording(mark).splitlines()
        recording.launches = [_parse_launch(line) for line in lines]
        recording.synchronizations = library.standinSynchronizations() - synchronizations


def open_handles() -> Handles:
    """Counts live handles. Without a leak, the result equals `Handles()`."""
    _drain_task_queues()
    counts = (ctypes.c_int64 * len(Handles._fields))()
    _library().standinOpenHandles(counts)
    return Handles(*counts)


def dead_handle_uses() -> int:
    """Counts the double frees and uses after free since the process started."""
    _drain_task_queues()
    return _library().standinDeadHandleUses()


@contextlib.contextmanager
def inject_failure(function: str, phase: int, status: int = 561000) -> Iterator[None]:
    """Makes the next phase 1 or phase 2 of an aclnn function inside the block return `status`.

    A failure on torch_npu's queue thread leaves the queue unusable, so try that in a subprocess.
    """
    if phase not in (1, 2):
        raise ValueError(f"phase is {phase}, but must be 1 or 2")
    _drain_task_queues()
    _library().standinInjectFailure(function.encode(), phase, status)
    try:
        yield
        _drain_task_queues()
    finally:
        _library().standinInjectFailure(function.encode(), phase, 0)


@functools.cache
def _library() -> ctypes.CDLL:
    if not is_active():
        raise RuntimeError("not on the stand-in: start this process with `python -m tests.standin`")
    library = ctypes.CDLL("libnnopbase.so")
    library.standinSynchronizations.restype = ctypes.c_int64
    library.standinDeadHandleUses.restype = ctypes.c_int64
    library.standinStartRecording.restype = ctypes.c_int64
    library.standinStopRecording.argtypes = [ctypes.c_int64]
    library.standinStopRecording.restype = ctypes.c_char_p
    return library


def _drain_task_queues() -> None:
    """Waits until torch_npu has handed over its queued launches, without running any stream."""
    torch_npu = sys.modules.get("torch_npu")
    if torch_npu is None or not torch_npu.npu.is_initialized():
        return
    for device in range(torch_npu.npu.device_count()):
        active = ctypes.c_int32()
        _library().aclrtGetPrimaryCtxState(device, None, ctypes.byref(active))
        if active.value:
            with torch_npu.npu.device(device):
                torch_npu._C._npu_getCurrentRawStream(device)


def _parse_launch(line: bytes) -> Launch:
    fields = json.loads(line)
    fields["casts"] = tuple(Cast(*cast) for cast in fields["casts"])
    return Launch(**fields)
