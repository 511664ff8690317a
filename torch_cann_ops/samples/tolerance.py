"""How far a plain op's result may be from its exact value."""

from typing import NamedTuple

import torch
from torch import Tensor


class Tolerance(NamedTuple):
    """A bound on the relative error.

    Attributes:
        arithmetic: the error of the float32 arithmetic, in multiples of float32's ``eps``.
        roundings: how many times a value is rounded to 16 bits, where the operands have 16 bits.
        cancels: whether terms may cancel, so that errors are relative to the largest result.
        codes: by how many steps a code of int8 or FP8 may be off, where it lies close to a tie.
    """

    arithmetic: float
    roundings: float = 1
    cancels: bool = False
    codes: int = 0

    def exceeded(self, got: Tensor, exact: Tensor, operand: torch.dtype) -> Tensor:
        """Where ``got`` is too far from the float64 ``exact``. ``operand`` is the input's dtype."""
        if self.codes and got.itemsize == 1:
            return (got.view(torch.int8).int() - exact.view(torch.int8)).abs() > self.codes
        if not got.is_floating_point():
            return got != exact
        info = torch.finfo(got.dtype)
        is_rounded = operand.is_floating_point and operand.itemsize > 1
        earlier = torch.finfo(operand).eps if is_rounded else 0
        relative = self.arithmetic * min(info.eps, torch.finfo(torch.float32).eps)
        relative += (info.eps + (self.roundings - 1) * earlier) / 2
        absolute = info.smallest_normal * info.eps
        if self.cancels and exact.numel():
            absolute += relative * exact.nan_to_num(0, 0, 0).abs().max().item()
        return ~torch.isclose(got.double(), exact.double(), relative, absolute, equal_nan=True)

    def __str__(self) -> str:
        if self == EXACT:
            return "exact"
        roundings = f"{self.roundings:g} rounding{'s' * (self.roundings != 1)}"
        scale = ", of the largest result" * self.cancels
        scale += f"; codes within {self.codes}" * bool(self.codes)
        return f"{self.arithmetic * torch.finfo(torch.float32).eps:.0e} and {roundings}{scale}"


#: For an op that moves data or quantises it, and so promises bits.
EXACT = Tolerance(0, roundings=0)
