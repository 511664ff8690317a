"""Operands for the samples of the attention ops."""

import functools

import torch
from torch import Tensor

from ..meta.attention import COMPRESSED_SIDE, Sizes, shape_in
from .tensors import random_values


def operand(layout: str, dtype: torch.dtype, *sizes: int) -> Tensor:
    """From its batch, heads, tokens and size of a head."""
    return random_values(shape_in(layout, Sizes(*sizes)), dtype)


@functools.cache
def triangle(side: int = COMPRESSED_SIDE) -> Tensor:
    """The mask of sparse modes 2 to 4. A chip takes only the default side."""
    return torch.ones(side, side, dtype=torch.bool).triu(1)


def random_mask(*shape: int) -> Tensor:
    """It leaves every query the first key, since a card's result for none is unspecified."""
    mask = torch.rand(shape) < 0.4
    mask[..., 0] = False
    return mask
