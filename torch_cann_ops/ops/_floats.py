"""The precision in which twins compute."""

import torch
from torch import Tensor


def widened(x: Tensor) -> Tensor:
    """In float32, as CANN's kernels compute; float64 stays as it is."""
    return x if x.dtype == torch.float64 else x.float()
