"""Random inputs."""

from collections.abc import Sequence

import torch
from torch import Tensor


def values(shape: Sequence[int], dtype: torch.dtype = torch.float32) -> Tensor:
    if dtype.is_floating_point:
        return torch.randn(shape).to(dtype)
    limits = torch.iinfo(dtype)
    return torch.randint(limits.min, limits.max, shape, dtype=dtype)


def divisors(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return (torch.rand(shape) + 0.5).to(dtype)


def groups(rows: int, count: int) -> tuple[Tensor, Tensor]:
    """Scales and end rows for uneven groups."""
    ends = torch.randint(rows + 1, (count,)).sort().values
    ends[-1] = rows
    return torch.rand(count) * 40 + 20, ends
