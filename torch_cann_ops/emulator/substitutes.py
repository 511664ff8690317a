"""Python kernels for the device, where the CPU has none or one that will not do."""

from collections.abc import Callable
from typing import TypeVar

import torch

from . import _torch_private

_Kernel = TypeVar("_Kernel", bound=Callable[..., object])

_library = torch.library.Library("npu_emulator", "DEF")

# For each ATen op that has a substitute, the op whose CPU kernel that is.
REGISTERED: dict[str, str] = {}
SECOND_TRIES: set[str] = set()


def substitute(name: str, *, second_try: bool = False) -> Callable[[_Kernel], _Kernel]:
    """Make a function the kernel of an ATen overload on the device. It is given CPU tensors.

    A ``second_try`` gets only the calls for which the CPU's kernel raises, so others stay fast.
    """

    def register(kernel: _Kernel) -> _Kernel:
        if _torch_private.is_defined(f"aten::{name}"):  # Some are newer than PyTorch 2.7.
            REGISTERED[f"aten::{name}"] = define(f"aten::{name}", kernel)
            if second_try:
                SECOND_TRIES.add(f"aten::{name}")
        return kernel

    return register


def define(name: str, kernel: Callable[..., object]) -> str:
    """Define an op with the signature of the overload ``name``, and return its name.

    The function becomes its CPU kernel, since that of the overload itself must stay as it is.
    """
    own_name = name.replace("::", "_")
    _library.define(own_name + str(_torch_private.schema_named(name)).removeprefix(name))
    _library.impl(own_name, kernel, "CPU")
    return f"{_library.ns}::{own_name}"
