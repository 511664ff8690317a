"""Sample tensors, and tests for some chips only."""

import re
import unittest
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch

from .. import npu


def create_common_tensor(
    item: Sequence[Any], minValue: float, maxValue: float, device: Any = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """The same random values on the CPU and on the device. A format of -1 is the default."""
    dtype, storage_format, shape = item[:3]
    on_cpu = torch.from_numpy(np.random.uniform(minValue, maxValue, shape).astype(dtype))
    on_npu = on_cpu.to(device or "npu:0")
    if storage_format != -1:
        on_npu = torch.ops.npu.npu_format_cast(on_npu, storage_format)
    return on_cpu, on_npu


def SupportedDevices(supported_devices: Collection[str]) -> Callable[[Any], Any]:
    """Skips a test on other families than these, such as ``Ascend910B`` and ``Ascend910_93``."""
    family = re.sub(r"(Ascend(910_93|950|\d+.)).*", r"\1", npu.utils.get_device_name(0))
    return unittest.skipUnless(family in supported_devices, f"It does not run on an {family}.")
