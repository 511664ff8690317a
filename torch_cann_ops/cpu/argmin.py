import torch
from torch import Tensor

from ..meta.argmin import check
from . import native
from .results import allocate


def kernel(
    x: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    shape, dtype, dim = check(x, dim, keepdim, out_dtype)
    source, axis = native.describe("argmin", "x", x), -1 if dim is None else dim
    out = allocate("argmin", shape, dtype)
    native.kernels.argmin(
        source, axis, out.data_ptr(), native.CODES[dtype], torch.get_num_threads()
    )
    return out
