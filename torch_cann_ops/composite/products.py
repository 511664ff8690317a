"""The arithmetic that the matrix products share."""

import torch
from torch import Tensor


def accumulator(dtype: torch.dtype) -> torch.dtype:
    """The dtype in which products of such operands are added up."""
    return dtype if dtype == torch.float64 else torch.float32


def multiply(x: Tensor, weight: Tensor) -> Tensor:
    """``x @ weight``, in the accumulator's dtype."""
    wide = accumulator(x.dtype)
    return x.to(wide) @ weight.to(wide)
