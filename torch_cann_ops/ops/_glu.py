"""What the gated activations share."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..meta.common import FLOAT_DTYPES
from ..samples.calls import Call, Case
from ..samples.tensors import LARGE, layouts, random_values
from ._floats import widened


def halves(input: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    first, second = widened(input).split([input.shape[dim] // 2] * 2, dim)
    return first, second


def samples() -> Iterator[Call]:
    for input in layouts((3, 4, 16), torch.float32):
        yield Call(input)
    for dtype in FLOAT_DTYPES:
        yield Call(random_values((4, 32), dtype) * 2, -1)
    yield Call(torch.randn(4, 6, 3), 0)
    yield Call(torch.randn(4, 6, 3), -2)
    yield Call(torch.randn(2))
    yield Call(torch.empty(0, 8))


def hard_cases() -> Iterator[Case]:
    for dtype in FLOAT_DTYPES:
        yield Case("large", Call(random_values((LARGE[0], LARGE[1] * 2), dtype)))
    yield Case("gates beyond exp's range", Call(torch.tensor([[200.0, -200.0, 200.0, -200.0]])))
