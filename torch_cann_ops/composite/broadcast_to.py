from collections.abc import Sequence

from torch import Tensor

from .. import meta
from .copying import contiguous_copy


def kernel(x: Tensor, shape: Sequence[int]) -> Tensor:
    shape = meta.broadcast_to.check(x, shape)
    return contiguous_copy(x.expand(shape))
