from collections.abc import Sequence

import torch
from torch import Tensor

from ..meta.split_v import check, read
from . import native
from .results import allocate


def kernel(x: Tensor, size_splits: Sequence[int], dim: int = 0) -> list[Tensor]:
    sizes, dim, shapes = check(x, size_splits, dim)
    source, dtype = native.describe("split_v", "x", x), x.dtype
    pieces = [allocate("split_v", shape, dtype) for shape in shapes]
    addresses = [*map(Tensor.data_ptr, pieces)]
    native.kernels.split_v(source, sizes, dim, addresses, torch.get_num_threads())
    return pieces


def dynamic_kernel(x: Tensor, size_splits: Tensor, dim: int | Tensor = 0) -> list[Tensor]:
    return kernel(x, *read(x, size_splits, dim))
