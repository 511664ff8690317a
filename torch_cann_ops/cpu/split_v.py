from collections.abc import Sequence

import torch
from torch import Tensor

from ..meta.split_v import check
from . import native
from .results import allocate


def kernel(x: Tensor, size_splits: Sequence[int], dim: int = 0) -> list[Tensor]:
    sizes, dim, shapes = check(x, size_splits, dim)
    dtype = x.dtype
    pieces = [allocate("split_v", shape, dtype) for shape in shapes]
    native.kernels.split_v(
        native.describe("split_v", "x", x),
        sizes,
        dim,
        [*map(Tensor.data_ptr, pieces)],
        torch.get_num_threads(),
    )
    return pieces
