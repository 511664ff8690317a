"""The compiled kernels for this CPU, and how tensors are described to them."""

import importlib
import os
from types import ModuleType

import torch
from torch import Tensor

from ..meta.common import check_storage

# In the order of DType in csrc/cpu/kernels.h.
_DTYPES = (
    *(torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.float8_e4m3fn, torch.float8_e5m2),
)
CODES = {dtype: code for code, dtype in enumerate(_DTYPES)}
_OPAQUE = len(_DTYPES)

#: An input as a kernel takes it: its address, dtype code, item size, shape and strides.
Operand = tuple[int, int, int, torch.Size, tuple[int, ...]]


def load(isa: str) -> ModuleType:
    try:
        return importlib.import_module(f"._{isa}", __package__)
    except ModuleNotFoundError as error:
        raise ImportError(
            "torch_cann_ops was imported from a checkout that has not been built. Run `make build` "
            "or `pip install -e .` there; or, to use an installed copy, leave that folder."
        ) from error


def instruction_sets() -> list[str]:
    """Those that this CPU can run, the fastest last."""
    names: list[str] = load("baseline").instruction_sets()
    return names


def _choose() -> str:
    available = instruction_sets()
    text = os.environ.get("TORCH_CANN_OPS_CPU_ISA", "")
    chosen = text.strip().lower().replace("-", "") or available[-1]
    if chosen not in available:
        raise ValueError(
            f"TORCH_CANN_OPS_CPU_ISA is {text!r}, but on this CPU must be {' or '.join(available)}"
        )
    return chosen


isa = _choose()
kernels = load(isa)


def describe(op: str, name: str, x: Tensor) -> Operand:
    check_storage(op, name, x)
    dtype = x.dtype
    return x.data_ptr(), CODES.get(dtype, _OPAQUE), dtype.itemsize, x.shape, x.stride()
