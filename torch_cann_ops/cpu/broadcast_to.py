from collections.abc import Sequence

import torch
from torch import Tensor

from ..meta.broadcast_to import check
from . import native
from .results import allocate


def kernel(x: Tensor, shape: Sequence[int]) -> Tensor:
    shape = check(x, shape)
    out = allocate("broadcast_to", shape, x.dtype)
    native.kernels.broadcast_to(
        native.describe("broadcast_to", "x", x), shape, out.data_ptr(), torch.get_num_threads()
    )
    return out
