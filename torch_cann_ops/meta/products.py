"""Checks that the matrix products share."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from .common import either, require

#: As in PyTorch's ``int`` arguments (c10::ScalarType), and as torch_npu numbers them.
_RESULT_DTYPES: dict[int | torch.dtype, torch.dtype] = {
    name: dtype
    for dtype, *numbers in (
        (torch.float32, 6, 256),
        (torch.float16, 5, 257),
        (torch.bfloat16, 15, 283),
        (torch.float64, 7, 267),
        (torch.int8, 1, 258),
        (torch.int32, 3, 259),
    )
    for name in (dtype, *numbers)
}


def result_dtype(op: str, given: int | torch.dtype, taken: Collection[torch.dtype]) -> torch.dtype:
    dtype = _RESULT_DTYPES.get(given)
    if dtype is None or dtype not in taken:
        raise RuntimeError(
            f"{op}: output_dtype is {dtype or given}, but must be {either(taken)} here"
        )
    return dtype


def require_rank(op: str, name: str, tensor: Tensor, rank: int, layout: str) -> None:
    if tensor.dim() != rank:
        raise RuntimeError(f"{op}: {name} has shape {[*tensor.shape]}, but must be {layout}")


def require_shape(op: str, name: str, tensor: Tensor, shape: Sequence[int], why: str) -> None:
    def message() -> str:
        return f"{op}: {name} has shape {[*tensor.shape]}, but must have {[*shape]}, {why}"

    require(tensor.dim() == len(shape), message)
    for length, wanted in zip(tensor.shape, shape, strict=True):
        require(length == wanted, message)
