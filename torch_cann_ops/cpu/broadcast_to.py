from collections.abc import Sequence

import torch
from torch import Tensor

from ..meta.broadcast_to import rule
from . import native


def kernel(x: Tensor, shape: Sequence[int]) -> Tensor:
    out = rule(x, shape)
    native.kernels.broadcast_to(
        native.describe("broadcast_to", "x", x), out.shape, out.data_ptr(), torch.get_num_threads()
    )
    return out
