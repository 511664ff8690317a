from collections.abc import Sequence

import torch
from torch import Tensor

from ..meta.broadcast_to import check
from ..meta.common import Shape
from . import native
from .memo import by_layout
from .results import Result, allocate, contiguous


@by_layout
def _plan(x: Tensor, shape: Sequence[int]) -> tuple[native.Layout, Shape, Result]:
    shape = check(x, shape)
    return native.describe("broadcast_to", "x", x), shape, contiguous(shape, x.dtype)


def kernel(x: Tensor, shape: Sequence[int]) -> Tensor:
    layout, shape, result = _plan(x, shape)
    out = allocate("broadcast_to", result)
    native.kernels.broadcast_to(
        (x.data_ptr(), *layout), shape, out.data_ptr(), torch.get_num_threads()
    )
    return out
