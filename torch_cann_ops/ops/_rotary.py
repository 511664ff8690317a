"""What the rotary position embeddings share."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ._floats import widened


def embedded(x: Tensor, cos: Tensor, sin: Tensor, mode: str) -> Tensor:
    """Computed in float32 or float64, and rounded once."""
    return rotated(widened(x), widened(cos), widened(sin), mode).to(x.dtype)


def rotated(x: Tensor, cos: Tensor, sin: Tensor, mode: str) -> Tensor:
    """Each pair of elements, which the mode picks, turned by its angle."""
    if mode == "interleave-half":
        x, mode = torch.cat([x[..., ::2], x[..., 1::2]], -1), "half"
    length = x.shape[-1]
    distance = {"half": length // 2, "quarter": length // 4, "interleave": 1}[mode]
    runs = {"half": 1, "quarter": 2, "interleave": length // 2}[mode]
    first, second = x.unflatten(-1, (runs, 2, distance)).unbind(-2)
    return x * cos + torch.cat([-second, first], -1).flatten(-2) * sin


def sample_angles(shape: Sequence[int], dtype: torch.dtype = torch.float32) -> list[Tensor]:
    """A cosine and a sine. Unlike a model's they repeat nowhere, so that any mix-up shows."""
    angles = torch.rand(shape) * 7
    return [angles.cos().to(dtype), angles.sin().to(dtype)]
