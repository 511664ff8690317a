import torch
from torch import Tensor

from .common import (
    FLOAT_DTYPES,
    Shape,
    allocate,
    at_least_1,
    check_device,
    check_out_dtype,
    check_tensor,
    remembered,
    require,
)


def check(x: Tensor, divisor: Tensor, out_dtype: torch.dtype | None) -> torch.dtype:
    """The result's dtype. Its shape is that of ``x``."""
    check_tensor("div", "x", x, FLOAT_DTYPES)
    check_tensor("div", "divisor", divisor, FLOAT_DTYPES)
    check_device("div", "divisor", divisor, x)
    _check_tiling(x.shape, divisor.shape)
    if out_dtype is None:
        return x.dtype
    check_out_dtype("div", out_dtype, FLOAT_DTYPES)
    return out_dtype


@remembered
def _check_tiling(shape: Shape, tile: Shape) -> None:
    if len(tile) > len(shape):
        raise RuntimeError(
            f"div: divisor has shape {list(tile)}, but must have no more dims than x, "
            f"whose shape is {list(shape)}"
        )

    def check_dim(length: int, period: int) -> None:
        require(
            (length % at_least_1(period) == 0) & ((period != 0) | (length == 0)),
            lambda: (
                f"div: divisor has shape {list(tile)}, but each of its dims must divide the "
                f"matching one of x, whose shape is {list(shape)}; {period} does not divide "
                f"{length}"
            ),
        )

    for dim in range(-len(tile), 0):
        check_dim(shape[dim], tile[dim])


def compute_dtype(x: Tensor, divisor: Tensor) -> torch.dtype:
    """The dtype in which the quotient is taken."""
    return torch.float64 if torch.float64 in (x.dtype, divisor.dtype) else torch.float32


def rule(x: Tensor, divisor: Tensor, *, out_dtype: torch.dtype | None = None) -> Tensor:
    dtype = check(x, divisor, out_dtype)
    return allocate("div", x, x.shape, dtype)
