"""The devices, and which of them is current."""

import dataclasses
import os
import re
import uuid
import warnings
from collections.abc import Callable
from typing import Union

import torch

from torch_cann_ops.emulator import _native

from .. import _start
from .._torch_private import constant_when_traced
from ..utils.collect_env import get_cann_version as get_cann_version

__all__ = [
    *("can_device_access_peer", "current_device", "device", "device_count", "device_of"),
    *("get_device_capability", "get_device_name", "get_device_properties", "get_soc_version"),
    *("init", "ipc_collect", "is_available", "is_bf16_supported", "is_initialized"),
    *("set_device", "synchronize"),
]

Device = Union[torch.device, str, int, "device", None]

_FIRST_910B, _FIRST_310B, _FIRST_910_93 = 220, 240, 250  # values of get_soc_version()
_initialized = False


def is_available() -> bool:
    return device_count() > 0


@constant_when_traced
def device_count() -> int:
    return _native.device_count()


def is_initialized() -> bool:
    return _initialized


def init() -> None:
    """There is nothing to start. PyTorch calls this at the device's first use."""
    global _initialized
    _initialized = True


_lazy_init = init


def _lazy_call(function: Callable[[], object]) -> None:
    function()


def _is_in_bad_fork() -> bool:
    return False


def _get_device_index(spec: Device, optional: bool = True) -> int:
    """The index that ``spec`` names, which is the current one if it names none."""
    if isinstance(spec, device):
        return spec.idx
    if isinstance(spec, int):
        return spec
    named = torch.device(spec or "npu")
    if named.type != "npu":
        raise ValueError(f"Expected a npu device, but got: {named}")
    return current_device() if named.index is None else named.index


def _existing_index(spec: Device) -> int:
    index = _get_device_index(spec)
    if not 0 <= index < device_count():
        raise AssertionError(
            f"Invalid device id {index}: torch.npu.device_count() is {device_count()}"
        )
    return index


@constant_when_traced
def current_device() -> int:
    init()
    return _native.current_device()


def set_device(device: Device) -> None:
    if (index := _get_device_index(device)) >= 0:
        init()
        _native.set_device(index)


class device:
    """Makes a device current for a block. A negative index changes nothing."""

    def __init__(self, device: Device) -> None:
        self.idx = _get_device_index(device)

    def __enter__(self) -> None:
        self.prev_idx = current_device()
        set_device(self.idx)

    def __exit__(self, *exception: object) -> None:
        if self.idx >= 0:
            set_device(self.prev_idx)


class device_of(device):
    def __init__(self, obj: torch.Tensor | torch.UntypedStorage) -> None:
        super().__init__(obj.device if obj.device.type == "npu" else -1)


def synchronize(device: Device = None) -> None:
    _existing_index(device)
    _native.refuse_wait_in_capture("torch.npu.synchronize")


def ipc_collect() -> None:
    """No memory is shared between processes, so there is none to collect."""


@dataclasses.dataclass(frozen=True)
class _NPUDeviceProperties:
    name: str
    total_memory: int
    cube_core_num: int
    vector_core_num: int
    L2_cache_size: int
    uuid: uuid.UUID
    # CUDA's fields, which torch_npu has and leaves empty.
    major = minor = max_threads_per_multi_processor = warp_size = None
    regs_per_multiprocessor = is_integrated = is_multi_gpu_board = gcnArchName = None

    @property
    def multi_processor_count(self) -> int:
        return self.vector_core_num or self.cube_core_num


@constant_when_traced
def get_device_properties(device_name: Device = None) -> _NPUDeviceProperties:
    index, hardware = _existing_index(device_name), _start.card.hardware
    return _NPUDeviceProperties(
        _start.card.soc,
        hardware.memory,
        hardware.cube_cores,
        hardware.vector_cores,
        hardware.l2_cache,
        uuid.UUID(int=index),
    )


def get_device_name(device_name: Device = None) -> str:
    return get_device_properties(device_name).name


def get_device_capability(device: Device = None) -> tuple[int, int] | None:
    """A card has none, so torch_npu reports what a variable tells it to."""
    if match := re.fullmatch(r"(\d+)\.(\d+)", os.environ.get("TORCH_NPU_DEVICE_CAPABILITY", "")):
        return int(match[1]), int(match[2])
    warnings.warn(
        "An NPU has no capability. To report one, set TORCH_NPU_DEVICE_CAPABILITY, such as to 8.0.",
        stacklevel=2,
    )
    return None


def can_device_access_peer(device_id: Device, peer_device_id: Device) -> bool:
    return _existing_index(device_id) != _existing_index(peer_device_id)


def get_soc_version() -> int:
    return _start.card.hardware.soc_version


def is_bf16_supported(including_emulation: bool = False) -> bool:
    return get_soc_version() >= _FIRST_910B


def is_support_inf_nan() -> bool:
    """Whether the chip's arithmetic gives infinity and NaN. The others saturate, unlike ours."""
    return _FIRST_910B <= get_soc_version() < _FIRST_310B or get_soc_version() >= _FIRST_910_93
