"""torch_npu's profiler. The host's timings say nothing about a card, so it measures nothing."""

import enum
import functools
import sys
from collections.abc import Callable
from typing import Any

import torch.profiler
from torch.profiler import ProfilerAction


class ProfilerActivity(enum.Enum):
    CPU = 1
    NPU = 2


class ProfilerLevel:
    Level0 = "Level0"
    Level1 = "Level1"
    Level2 = "Level2"
    Level_none = "Level_none"


class AiCMetrics:
    AiCoreNone = "ACL_AICORE_NONE"
    ArithmeticUtilization = "ACL_AICORE_ARITHMETIC_UTILIZATION"
    L2Cache = "ACL_AICORE_L2_CACHE"
    Memory = "ACL_AICORE_MEMORY_BANDWIDTH"
    MemoryAccess = "ACL_AICORE_MEMORY_ACCESS"
    MemoryL0 = "ACL_AICORE_L0B_AND_WIDTH"
    MemoryUB = "ACL_AICORE_MEMORY_UB"
    PipeUtilization = "ACL_AICORE_PIPE_UTILIZATION"
    ResourceConflictRatio = "ACL_AICORE_RESOURCE_CONFLICT_RATIO"


class ExportType:
    Db = "db"
    Text = "text"


class HostSystem:
    CPU = "cpu"
    DISK = "disk"
    MEM = "mem"
    NETWORK = "network"
    NUMA = "numa"
    OSRT = "osrt"


class _ExperimentalConfig:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass


def supported_activities() -> set[ProfilerActivity]:
    return set(ProfilerActivity)


_torch_schedule = torch.profiler.schedule  # transfer_to_npu replaces it with ours


def schedule(wait: int, active: int, warmup: int = 0, **rest: int) -> Callable[[int], Any]:
    return _torch_schedule(wait=wait, active=active, warmup=warmup, **rest)


def tensorboard_trace_handler(*args: Any, **kwargs: Any) -> Callable[["profile"], None]:
    return lambda _: None


class profile:
    """Runs the block. No trace is made, so ``on_trace_ready`` is not called and no file written."""

    def __init__(self, **settings: Any) -> None:
        self.step_num = 0

    def __enter__(self) -> "profile":
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        _say_that_nothing_is_measured()

    def step(self) -> None:
        self.step_num += 1

    def _nothing(self, *args: Any, **kwargs: Any) -> None:
        pass

    stop = add_metadata = add_metadata_json = _nothing
    export_chrome_trace = export_memory_timeline = export_stacks = _nothing


@functools.cache
def _say_that_nothing_is_measured() -> None:
    print(
        "torch_cann_ops: nothing is measured on the emulated card, and the profiler writes no file",
        file=sys.stderr,
    )
