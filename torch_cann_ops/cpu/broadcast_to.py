from collections.abc import Sequence

import torch
from torch import Tensor

from ..meta.broadcast_to import check
from . import native
from .results import allocate


def kernel(x: Tensor, shape: Sequence[int]) -> Tensor:
    shape = check(x, shape)
    source = native.describe("broadcast_to", "x", x)
    out = allocate("broadcast_to", shape, x.dtype)
    native.kernels.broadcast_to(source, shape, out.data_ptr(), torch.get_num_threads())
    return out
