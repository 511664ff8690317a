"""What the RMS norms share."""

import torch
from torch import Tensor


def reciprocal_rms(x: Tensor, gamma: Tensor, epsilon: float) -> Tensor:
    """Of each row, whose dims are those of ``gamma`` and are kept with length 1."""
    return torch.rsqrt(x.square().mean([*range(-gamma.dim(), 0)], keepdim=True) + epsilon)


def sample_rows(dtype: torch.dtype) -> Tensor:
    """The squares of the first row are below epsilon, and those of the last beyond float16."""
    return (torch.randn(3, 40) * torch.tensor([[1e-4], [1], [300]])).to(dtype)
