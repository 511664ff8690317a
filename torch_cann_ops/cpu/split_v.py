from collections.abc import Sequence

import torch
from torch import Tensor

from ..meta.split_v import allocate_pieces, check
from . import native


def kernel(x: Tensor, size_splits: Sequence[int], dim: int = 0) -> list[Tensor]:
    sizes, dim = check(x, size_splits, dim)
    pieces = allocate_pieces(x, sizes, dim)
    native.kernels.split_v(
        native.describe("split_v", "x", x),
        sizes,
        dim,
        [piece.data_ptr() for piece in pieces],
        torch.get_num_threads(),
    )
    return pieces
