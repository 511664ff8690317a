import torch
from torch import Tensor

from ..meta.div import check
from . import native
from .results import allocate


def kernel(x: Tensor, divisor: Tensor, *, out_dtype: torch.dtype | None = None) -> Tensor:
    dtype = check(x, divisor, out_dtype)
    operands = native.describe("div", "x", x), native.describe("div", "divisor", divisor)
    out = allocate("div", x.shape, dtype)
    native.kernels.div(*operands, out.data_ptr(), native.CODES[dtype], torch.get_num_threads())
    return out
