import torch
from torch import Tensor

from ..meta import argmin as meta


def kernel(
    x: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    shape, dtype, dim = meta.check(x, dim, keepdim, out_dtype)
    if dim is None:
        x, dim = x.reshape(-1), 0
    # Widened because ONNX Runtime lacks narrow types, and Inductor's 8-bit argmin is wrong.
    if x.element_size() < 4:
        x = x.to(torch.float32 if x.is_floating_point() else torch.int32)
    index = x.argmin(dim)
    if x.is_floating_point():
        # Not every runtime lets the first NaN win.
        is_nan = x.isnan().to(torch.int32)
        index = torch.where(is_nan.amax(dim) == 1, is_nan.argmax(dim), index)
    return index.to(dtype).reshape(shape).clone(memory_format=torch.contiguous_format)
