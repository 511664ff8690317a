"""Allocating results. Through the dispatcher, that would be a third of the cost of a small call."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from .._torch_private import empty_strided_cpu
from ..meta import common
from ..meta.common import Shape

#: A result's shape, strides and dtype.
Result = tuple[Shape, Shape, torch.dtype]

_strides = functools.lru_cache(maxsize=256)(common.contiguous_strides)


def contiguous(shape: Sequence[int], dtype: torch.dtype) -> Result:
    shape = (*shape,)  # not a torch.Size
    return shape, _strides(shape), dtype


def allocate(op: str, result: Result) -> Tensor:
    try:
        tensor: Tensor = empty_strided_cpu(*result)
    except RuntimeError:
        pass
    else:
        return tensor
    # Fail again, in the words of the other back ends.
    shape, _, dtype = result
    return common.allocate(op, torch.empty(0, device="cpu"), shape, dtype)
