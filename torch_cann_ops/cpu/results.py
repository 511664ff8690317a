"""Allocating results. Through the dispatcher, that would be a third of the cost of a small call."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._torch_private import empty_strided_cpu
from ..meta import common


def allocate(op: str, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    try:
        tensor: Tensor = empty_strided_cpu((*shape,), common.contiguous_strides(shape), dtype)
    except RuntimeError:
        pass
    else:
        return tensor
    # Fail again, in the words of the other back ends.
    return common.allocate(op, torch.empty(0, device="cpu"), shape, dtype)
