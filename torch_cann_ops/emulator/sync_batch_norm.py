"""The steps of ``nn.SyncBatchNorm``, which PyTorch has only for accelerators.

Statistics are for each channel, which is dim 1, and are in float32 at least.
"""

import torch
from torch import Tensor

from ..ops._floats import widened
from .substitutes import substitute


def _other_dims(x: Tensor) -> list[int]:
    return [0, *range(2, x.dim())]


def _along(x: Tensor, channels: Tensor) -> Tensor:
    return channels.view(-1, *[1] * (x.dim() - 2))


@substitute("batch_norm_stats")
def _statistics(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(widened(x), _other_dims(x), correction=0)
    return mean, (variance + eps).rsqrt()


@substitute("batch_norm_gather_stats_with_counts")
def _merge(
    x: Tensor,
    means: Tensor,
    invstds: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """``means`` and ``invstds`` have a row for each rank."""
    counts = counts.to(means.dtype)
    total = counts.sum()
    mean = counts @ means / total
    squares = counts @ (invstds.pow(-2) - eps + (means - mean).square())
    for running, latest in ((running_mean, mean), (running_var, squares / (total - 1))):
        if running is not None:
            running.lerp_(latest.to(running.dtype), momentum)
    return mean, (squares / total + eps).rsqrt()


@substitute("batch_norm_elemt")
def _normalize(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, invstd: Tensor, eps: float
) -> Tensor:
    y = (x - _along(x, mean)) * _along(x, invstd if weight is None else invstd * weight)
    return (y if bias is None else y + _along(x, bias)).to(x.dtype)


@substitute("batch_norm_backward_reduce")
def _backward_sums(
    grad: Tensor, x: Tensor, mean: Tensor, invstd: Tensor, weight: Tensor | None, *needed: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    sum_dy = widened(grad).sum(_other_dims(x))
    sum_dy_xmu = (grad * (x - _along(x, mean))).sum(_other_dims(x))
    dtype = (mean if weight is None else weight).dtype
    return sum_dy, sum_dy_xmu, (sum_dy_xmu * invstd).to(dtype), sum_dy.to(dtype, copy=True)


@substitute("batch_norm_backward_elemt")
def _backward(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    sum_dy: Tensor,
    sum_dy_xmu: Tensor,
    counts: Tensor,
) -> Tensor:
    total = counts.sum()
    slope = sum_dy_xmu * invstd.square() / total
    centered = grad - _along(x, sum_dy / total) - (x - _along(x, mean)) * _along(x, slope)
    return (centered * _along(x, invstd if weight is None else invstd * weight)).to(x.dtype)
