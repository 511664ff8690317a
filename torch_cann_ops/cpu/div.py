import torch
from torch import Tensor

from ..meta.div import rule
from . import native


def kernel(x: Tensor, divisor: Tensor, *, out_dtype: torch.dtype | None = None) -> Tensor:
    out = rule(x, divisor, out_dtype=out_dtype)
    native.kernels.div(
        native.describe("div", "x", x),
        native.describe("div", "divisor", divisor),
        out.data_ptr(),
        native.CODES[out.dtype],
        torch.get_num_threads(),
    )
    return out
