"""Installs the ``npu`` device: plain tensors in host memory, computed by PyTorch's CPU kernels."""

from types import ModuleType

import torch

from ..routing.chips import Chip
from . import _torch_private


def install(native: ModuleType, chip: Chip, devices: int, capacity: int = 32 << 30) -> None:
    """Give this process ``devices`` cards, which each report ``capacity`` bytes of memory."""
    # These import `native`, so it must be loaded.
    from . import aten, attention, autocast, cann, compiling, twins

    torch.utils.backend_registration.rename_privateuse1_backend("npu")
    native.install(devices, capacity)
    aten.register()
    attention.register(chip)
    autocast.register()
    cann.register(chip)
    compiling.register()
    twins.register(chip)
    _torch_private.print_from_host()
    # Autograd makes its device threads at the first backward pass, which may have been before
    # this. Work runs at once anyway, and on this thread a backward op has a Python caller.
    torch.autograd.set_multithreading_enabled(False)
