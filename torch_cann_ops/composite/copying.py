"""Bit-exact copies of any dtype."""

import torch
from torch import Tensor

_CARRIERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# Back ends and exporters take these as they are; rarer dtypes often have no copy kernel.
_COMMON = {
    *_CARRIERS.values(),
    *(torch.bool, torch.int8, torch.complex64, torch.complex128),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
}


def as_integers(x: Tensor) -> Tensor:
    """A view of the same bits."""
    return x.view(_CARRIERS[x.element_size()])


def contiguous_copy(x: Tensor) -> Tensor:
    if x.dtype in _COMMON:
        return x.clone(memory_format=torch.contiguous_format)
    return contiguous_copy(as_integers(x)).view(x.dtype)


def as_constant(x: Tensor) -> Tensor:
    """``x.detach()``, in a form that lowering an exported program does not remove."""
    return as_integers(x).view(x.dtype)
