from collections.abc import Sequence

import torch
from torch import Tensor

from ..meta.split_v import check, read_dense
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


def dynamic_kernel(x: Tensor, size_splits: Tensor, dim: int | Tensor = 0) -> list[Tensor]:
    """Both dynamic ops, once the dispatcher has found every tensor dense and on the CPU."""
    sizes, axis = read_dense(size_splits, dim)
    return kernel(x, sizes, axis)
