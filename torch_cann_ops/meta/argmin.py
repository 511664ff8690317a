import math

import torch
from torch import Tensor

from .common import (
    FLOAT_DTYPES,
    INDEX_DTYPES,
    Shape,
    allocate,
    check_out_dtype,
    check_tensor,
    remembered,
    require,
    wrap_dim,
)

DTYPES = (*FLOAT_DTYPES, torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64)


def check(
    x: Tensor, dim: int | None, keepdim: bool, out_dtype: torch.dtype | None
) -> tuple[Shape, torch.dtype, int | None]:
    """The result's shape and dtype, and the dim: non-negative, or None for all of ``x``."""
    check_tensor("argmin", "x", x, DTYPES)
    return _infer(x.shape, dim, keepdim, out_dtype)


@remembered
def _infer(
    shape: Shape, dim: int | None, keepdim: bool, out_dtype: torch.dtype | None
) -> tuple[Shape, torch.dtype, int | None]:
    if dim is not None:
        dim = wrap_dim("argmin", dim, len(shape))
    if dim is None or not shape:
        dim, length = None, math.prod(shape)
        result = (1,) * len(shape) if keepdim else ()
    else:
        length = shape[dim]
        result = (*shape[:dim], *[1] * keepdim, *shape[dim + 1 :])
    reduced = "the reduced tensor" if dim is None else f"the reduced dim {dim}"
    require(
        length > 0,
        lambda: f"argmin: x has shape {list(shape)}, but {reduced} must not be empty",
        IndexError,
    )
    dtype = torch.int64 if out_dtype is None else out_dtype
    check_out_dtype("argmin", dtype, INDEX_DTYPES)
    if dtype == torch.int32:
        require(
            length <= 2**31,
            lambda: (
                f"argmin: out_dtype is torch.int32, but {reduced} has {length} elements, "
                "and an index must fit; use torch.int64"
            ),
        )
    return result, dtype, dim


def rule(
    x: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    shape, dtype, _ = check(x, dim, keepdim, out_dtype)
    return allocate("argmin", x, shape, dtype)
