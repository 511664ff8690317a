from collections.abc import Sequence

import torch
from torch import Tensor

from ..meta.common import Shape
from ..meta.split_v import check, read
from . import native
from .memo import by_layout
from .results import Result, allocate, contiguous


@by_layout
def _plan(
    x: Tensor, size_splits: Sequence[int], dim: int
) -> tuple[native.Layout, Shape, int, Sequence[Result]]:
    sizes, dim, shapes = check(x, size_splits, dim)
    dtype = x.dtype
    results = [contiguous(shape, dtype) for shape in shapes]
    return native.describe("split_v", "x", x), sizes, dim, results


def kernel(x: Tensor, size_splits: Sequence[int], dim: int = 0) -> list[Tensor]:
    layout, sizes, dim, results = _plan(x, size_splits, dim)
    pieces = [allocate("split_v", result) for result in results]
    native.kernels.split_v(
        (x.data_ptr(), *layout),
        sizes,
        dim,
        [*map(Tensor.data_ptr, pieces)],
        torch.get_num_threads(),
    )
    return pieces


def dynamic_kernel(x: Tensor, size_splits: Tensor, dim: int | Tensor = 0) -> list[Tensor]:
    return kernel(x, *read(x, size_splits, dim))
