"""IEEE division from a divider that flushes subnormals to zero, as the 950's does."""

import itertools

import torch
from torch import Tensor

_SHIFT = 2.0**64


def divide_code_values(values: Tensor, scale: Tensor) -> Tensor:
    """``values / scale`` for the values of an 8-bit format, by way of normal numbers only."""
    magnitude = scale.abs()
    large = magnitude > _SHIFT
    factor = torch.ones_like(scale).masked_fill(magnitude < 1 / _SHIFT, _SHIFT)
    factor = factor.masked_fill(large, 1 / _SHIFT)
    scale = scale * factor
    shifted = values / scale
    quotient = shifted * factor

    # A subnormal quotient has now been rounded twice. That goes wrong only if the first rounding
    # made a tie, and the second went to the side away from the true quotient.
    dropped = shifted - quotient * _SHIFT
    half_steps = dropped * (2.0**150 / _SHIFT)
    beyond = _remainder(values, scale, shifted) * scale * half_steps > 0
    wrong = large & (half_steps.abs() == 1) & beyond
    return torch.where(wrong, (shifted + dropped) * factor, quotient)


def _remainder(dividend: Tensor, divisor: Tensor, quotient: Tensor) -> Tensor:
    """``dividend - quotient * divisor`` without rounding, by Dekker's method."""
    for a, b in itertools.product(_halves(quotient), _halves(divisor)):
        dividend = dividend - a * b
    return dividend


def _halves(value: Tensor) -> tuple[Tensor, Tensor]:
    """Two terms of 12 bits each, whose products are exact."""
    high = (value.view(torch.int32) & -0x1000).view(torch.float32)
    return high, value - high
