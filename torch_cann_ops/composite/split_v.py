from collections.abc import Sequence

from torch import Tensor

from ..meta import split_v as meta
from .copying import contiguous_copy


def kernel(x: Tensor, size_splits: Sequence[int], dim: int = 0) -> list[Tensor]:
    sizes, dim, _ = meta.check(x, size_splits, dim)
    return [contiguous_copy(piece) for piece in x.split_with_sizes(sizes, dim)]
