import torch
from torch import Tensor

from .common import (
    FLOAT_DTYPES,
    INDEX_DTYPES,
    allocate,
    check_out_dtype,
    check_tensor,
    require,
    wrap_dim,
)

DTYPES = (*FLOAT_DTYPES, torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64)


def check(
    x: Tensor, dim: int | None, keepdim: bool, out_dtype: torch.dtype | None
) -> tuple[list[int], torch.dtype, int | None]:
    """The result's shape and dtype, and the dim: non-negative, or None for all of ``x``."""
    check_tensor("argmin", "x", x, DTYPES)
    shape = [*x.shape]
    if dim is not None:
        dim = wrap_dim("argmin", dim, len(shape))
    if dim is None or not shape:
        dim, length = None, x.numel()
        shape = [1] * len(shape) if keepdim else []
    else:
        length = shape.pop(dim)
        if keepdim:
            shape.insert(dim, 1)
    require(
        length > 0,
        lambda: f"argmin: x has shape {list(x.shape)}, but {_reduced(dim)} must not be empty",
        IndexError,
    )
    if out_dtype is None:
        return shape, torch.int64, dim
    check_out_dtype("argmin", out_dtype, INDEX_DTYPES)
    if out_dtype == torch.int32:
        require(
            length <= 2**31,
            lambda: (
                f"argmin: out_dtype is torch.int32, but {_reduced(dim)} has {length} elements, "
                "and an index must fit; use torch.int64"
            ),
        )
    return shape, out_dtype, dim


def rule(
    x: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    shape, dtype, _ = check(x, dim, keepdim, out_dtype)
    return allocate("argmin", x, shape, dtype)


def _reduced(dim: int | None) -> str:
    return "the reduced tensor" if dim is None else f"the reduced dim {dim}"
