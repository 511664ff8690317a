"""Python kernels for the device, where the CPU has none or one that will not do."""

from collections.abc import Callable
from typing import TypeVar

import torch

from . import _torch_private

_Kernel = TypeVar("_Kernel", bound=Callable[..., object])

_library = torch.library.Library("npu_emulator", "DEF")

# For each op that has a substitute, the op whose CPU kernel that is.
REGISTERED: dict[str, str] = {}


def substitute(name: str) -> Callable[[_Kernel], _Kernel]:
    """Make a function the kernel of an ATen overload on the device. It is given CPU tensors.

    The CPU's own kernel must stay as it is, so the function becomes that of a twin op.
    """

    def register(kernel: _Kernel) -> _Kernel:
        try:
            schema = str(_torch_private.schema_named(f"aten::{name}"))
        except RuntimeError:  # This version of PyTorch has no such overload.
            return kernel
        _library.define(schema.removeprefix("aten::"))
        _library.impl(name, kernel, "CPU")
        REGISTERED[f"aten::{name}"] = f"npu_emulator::{name}"
        return kernel

    return register
