"""The bytes of live tensors on each device. Nothing is cached, so reserved equals allocated."""

import collections

from torch_cann_ops.emulator import _native

from . import utils
from .utils import Device

__all__ = [
    *("empty_cache", "get_allocator_backend", "mem_get_info", "memory_stats", "memory_summary"),
    *("max_memory_allocated", "max_memory_cached", "max_memory_reserved"),
    *("memory_allocated", "memory_cached", "memory_reserved"),
    *("reset_accumulated_memory_stats", "reset_peak_memory_stats"),
    *("reset_max_memory_allocated", "reset_max_memory_cached", "set_per_process_memory_fraction"),
]

_BYTES = ("active_bytes", "allocated_bytes", "requested_bytes", "reserved_bytes")
_BLOCKS = ("active", "allocation", "inactive_split", "inactive_split_bytes", "segment")
_POOLS = ("all", "large_pool", "small_pool")
_COUNTERS = (
    *("max_split_size", "num_alloc_retries", "num_device_alloc", "num_device_free"),
    *("num_oom_rejections", "num_ooms", "num_sync_all_streams"),
)


def memory_allocated(device: Device = None) -> int:
    return _native.memory_allocated(utils._existing_index(device))


def max_memory_allocated(device: Device = None) -> int:
    return _native.max_memory_allocated(utils._existing_index(device))


def reset_peak_memory_stats(device: Device = None) -> None:
    _native.reset_peak_memory(utils._existing_index(device))


memory_reserved = memory_cached = memory_allocated
max_memory_reserved = max_memory_cached = max_memory_allocated
reset_max_memory_allocated = reset_max_memory_cached = reset_peak_memory_stats


def memory_stats(device: Device = None) -> collections.OrderedDict[str, int]:
    """Has every key of torch_npu's. Those that describe its caching allocator are 0."""
    stats = dict.fromkeys(_COUNTERS, 0)
    for figure in ("allocated", "current", "freed", "peak"):
        stats |= {f"{kind}.{pool}.{figure}": 0 for kind in _BYTES + _BLOCKS for pool in _POOLS}
        stats |= {f"oversize_{kind}.{figure}": 0 for kind in ("allocations", "segments")}
    for kind in _BYTES:
        stats[f"{kind}.all.current"] = memory_allocated(device)
        stats[f"{kind}.all.peak"] = max_memory_allocated(device)
    return collections.OrderedDict(sorted(stats.items()))


def memory_summary(device: Device = None, abbreviated: bool = False) -> str:
    return (
        f"Emulated npu:{utils._existing_index(device)}: {memory_allocated(device)} bytes in live "
        f"tensors, and {max_memory_allocated(device)} at the peak\n"
    )


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """Free and total bytes, as if this process were alone on the chip."""
    total = utils.get_device_properties(device).total_memory
    return max(total - memory_allocated(device), 0), total


def set_per_process_memory_fraction(fraction: float, device: Device = None) -> None:
    """Checks its arguments. The emulated card never runs out of memory."""
    utils._existing_index(device)
    if not 0 <= fraction <= 1:
        raise ValueError(f"fraction is {fraction}, but must be from 0 to 1")


def get_allocator_backend() -> str:
    return "native"


def empty_cache() -> None:
    pass


def _set_allocator_settings(settings: str) -> None:
    """There is no caching allocator to tune."""


def reset_accumulated_memory_stats(device: Device = None) -> None:
    pass
