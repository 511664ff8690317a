"""Checks that the mixture-of-experts ops share."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from .common import FLOAT_DTYPES, check_device, check_tensor, require

#: What an op that only moves tokens takes. HiFloat8 and FP4 travel as uint8.
TOKEN_DTYPES = (*FLOAT_DTYPES, torch.int8, torch.uint8, torch.float8_e4m3fn, torch.float8_e5m2)
#: MX scales, which torch_npu takes as either.
E8M0_DTYPES = (torch.float8_e8m0fnu, torch.uint8)


def check_operand(
    op: str,
    name: str,
    tensor: Tensor,
    dtypes: Collection[torch.dtype],
    shape: Sequence[int | str],
    first: Tensor | None = None,
) -> None:
    """Refuse another dtype, shape or device than ``first``'s. A string names a dim of any size."""
    check_tensor(op, name, tensor, dtypes)
    if first is not None:
        check_device(op, name, tensor, first)

    def mismatch() -> str:
        wanted = ", ".join(map(str, shape))
        return f"{op}: {name} has shape {[*tensor.shape]}, but must have [{wanted}]"

    require(tensor.dim() == len(shape), mismatch)
    for size, wanted in zip(tensor.shape, shape, strict=True):
        if not isinstance(wanted, str):
            require(size == wanted, mismatch)


def check_between(op: str, name: str, value: int, least: int, most: int, what: str) -> None:
    require(
        (value >= least) & (value <= most),
        lambda: f"{op}: {name} is {value}, but must be from {least} to {most}, {what}",
    )
