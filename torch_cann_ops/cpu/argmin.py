import torch
from torch import Tensor

from ..meta.argmin import check
from . import native
from .memo import by_layout
from .results import Result, allocate, contiguous


@by_layout
def _plan(
    x: Tensor, dim: int | None, keepdim: bool, out_dtype: torch.dtype | None
) -> tuple[native.Layout, int, Result, int]:
    shape, dtype, dim = check(x, dim, keepdim, out_dtype)
    axis = -1 if dim is None else dim
    return native.describe("argmin", "x", x), axis, contiguous(shape, dtype), native.CODES[dtype]


def kernel(
    x: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    layout, axis, result, code = _plan(x, dim, keepdim, out_dtype)
    out = allocate("argmin", result)
    native.kernels.argmin(
        (x.data_ptr(), *layout), axis, out.data_ptr(), code, torch.get_num_threads()
    )
    return out
