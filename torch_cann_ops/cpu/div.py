import torch
from torch import Tensor

from ..meta.div import check
from . import native
from .memo import by_layout
from .results import Result, allocate, contiguous


@by_layout
def _plan(
    x: Tensor, divisor: Tensor, out_dtype: torch.dtype | None
) -> tuple[native.Layout, native.Layout, Result, int]:
    dtype = check(x, divisor, out_dtype)
    return (
        native.describe("div", "x", x),
        native.describe("div", "divisor", divisor),
        contiguous(x.shape, dtype),
        native.CODES[dtype],
    )


def kernel(x: Tensor, divisor: Tensor, *, out_dtype: torch.dtype | None = None) -> Tensor:
    x_layout, divisor_layout, result, code = _plan(x, divisor, out_dtype)
    out = allocate("div", result)
    native.kernels.div(
        (x.data_ptr(), *x_layout),
        (divisor.data_ptr(), *divisor_layout),
        out.data_ptr(),
        code,
        torch.get_num_threads(),
    )
    return out
