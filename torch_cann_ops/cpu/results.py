"""Allocating results. Through the dispatcher, that would be a third of the cost of a small call."""

import functools

import torch
from torch import Tensor

from .._torch_private import empty_strided_cpu
from ..meta import common

_strides = functools.lru_cache(maxsize=256)(common.contiguous_strides)


def allocate(op: str, shape: common.Shape, dtype: torch.dtype) -> Tensor:
    try:
        result: Tensor = empty_strided_cpu(shape, _strides(shape), dtype)
    except RuntimeError:
        pass
    else:
        return result
    # Fail again, in the words of the other back ends.
    return common.allocate(op, torch.empty(0, device="cpu"), shape, dtype)
