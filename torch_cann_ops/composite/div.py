from collections.abc import Sequence

import torch
from torch import Tensor

from ..meta import div as meta
from ..meta.common import known
from .copying import as_constant


def as_broadcast(shape: Sequence[int], tile: Sequence[int]) -> tuple[list[int], list[int]]:
    """Shapes for ``x`` and ``divisor`` under which tiling is plain broadcasting.

    A dim of 6 tiled by 2 becomes (3, 2) over (1, 2).
    """
    x_shape: list[int] = []
    divisor_shape: list[int] = []
    for length, period in zip(shape, [1] * (len(shape) - len(tile)) + [*tile], strict=True):
        if known(period == 1) or known(period == length):
            x_shape.append(length)
            divisor_shape.append(period)
        else:
            x_shape += [length // period, period]
            divisor_shape += [1, period]
    return x_shape, divisor_shape


def round_once(value: Tensor, dtype: torch.dtype) -> Tensor:
    """``value.to(dtype)``, except that PyTorch takes float64 to 16 bits by way of float32."""
    if value.dtype != torch.float64 or dtype.itemsize > 2:
        return value.to(dtype)
    # Round to odd: truncate, and record in the last bit that something was dropped.
    nearest = value.float()
    truncated = nearest.view(torch.int32) - (nearest.double().abs() > value.abs()).int()
    odd = (truncated | (nearest.double() != value).int()).view(torch.float32)
    # Applied as an exact correction, so that a lowered program keeps the derivative.
    excess = (as_constant(nearest) - odd).masked_fill(~nearest.isfinite(), 0)
    return (nearest - excess).to(dtype)


def kernel(x: Tensor, divisor: Tensor, *, out_dtype: torch.dtype | None = None) -> Tensor:
    dtype = meta.check(x, divisor, out_dtype)
    wide = meta.compute_dtype(x, divisor)
    x_shape, divisor_shape = as_broadcast(x.shape, divisor.shape)
    quotient = x.to(wide).reshape(x_shape) / divisor.to(wide).reshape(divisor_shape)
    # Flattening gives dims of length 1 the strides that the Meta rule promises.
    return round_once(quotient, dtype).contiguous().view(-1).view(x.shape)
