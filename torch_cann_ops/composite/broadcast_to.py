from collections.abc import Sequence

from torch import Tensor

from ..meta import broadcast_to as meta
from .copying import contiguous_copy


def kernel(x: Tensor, shape: Sequence[int]) -> Tensor:
    shape = meta.check(x, shape)
    return contiguous_copy(x.expand(shape))
