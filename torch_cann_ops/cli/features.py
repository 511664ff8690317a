"""One small use of each feature that leans on PyTorch's internals, which any release may change."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.div import div
from ..ops.split_v import split_v
from ..scaling import DelayedScaling, update_scales


class Feature(NamedTuple):
    run: Callable[[Tensor], Tensor]  # takes [[2, 4], [8, 16]]
    expected: list[list[float]]


def _reciprocal(x: Tensor) -> Tensor:
    return div(torch.full_like(x, 16), x)


def _backward(x: Tensor) -> Tensor:
    return torch.autograd.grad(_reciprocal(x.requires_grad_()).sum(), x)[0]


def _delayed_scaling(x: Tensor) -> Tensor:
    layer, ends = DelayedScaling(1, torch.float8_e4m3fn), torch.tensor([2])
    layer(x, ends)
    update_scales(layer)
    # The scale is now 448 / 16, so only the last element saturates. Every gradient is 1.
    doubled_last = x * torch.tensor([[1, 1], [1, 2]])
    rounded: Tensor = layer(doubled_last.requires_grad_(), ends)
    return rounded.detach() + torch.autograd.grad(rounded.sum(), doubled_last)[0]


_SLOPES = [[-4.0, -1.0], [-1 / 4, -1 / 16]]
FEATURES = {
    "backward": Feature(_backward, _SLOPES),
    "grad": Feature(torch.func.grad(lambda x: _reciprocal(x).sum()), _SLOPES),
    "jvp": Feature(lambda x: torch.func.jvp(_reciprocal, (x,), (torch.ones(2, 2),))[1], _SLOPES),
    "vmap": Feature(torch.vmap(lambda row: split_v(row, [1, 1])[1]), [[4], [16]]),
    "DelayedScaling": Feature(_delayed_scaling, [[3, 5], [9, 17]]),
}


def mismatch(name: str) -> str | None:
    run, expected = FEATURES[name]
    got = run(torch.tensor([[2.0, 4.0], [8.0, 16.0]])).tolist()
    return None if got == expected else f"got {got}, not {expected}"
