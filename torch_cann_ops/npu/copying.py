"""Copies, casts and broadcasts of any rank and dtype, through aclnnInplaceCopy on the AI Core."""

import functools
import itertools
import math
from collections.abc import Iterable

import torch
from torch import Tensor

from ..meta.common import allocate, contiguous_strides
from ..routing import tables
from ..routing.chips import Chip
from ..routing.routes import Choice, Route
from . import aclnn
from .device import current_chip
from .layout import Dim, fold, unexpanded

# With the dims between and round them, and one for a narrower carrier, these make at most 8.
_BROADCASTS_AT_ONCE = 3


def dense(op: str, x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """A contiguous tensor with the values of the non-empty ``x``; itself if it will do."""
    if x.is_contiguous() and dtype in (None, x.dtype):
        return x
    out = allocate(op, x, x.shape, dtype or x.dtype)
    gather(op, out, x, zip(x.shape, x.stride(), strict=True))
    return out


def gather(op: str, out: Tensor, x: Tensor, dims: Iterable[Dim], start: int = 0) -> None:
    """Fill the contiguous, non-empty ``out`` from the memory of ``x``.

    ``dims`` has the size and the stride in ``x`` of each dim, and ``start`` the first element.
    """
    source, target = x.dtype, out.dtype
    if source == target:
        source = target = copy_route(current_chip(), source).carrier or source
    width = x.itemsize // source.itemsize
    dims = fold([*dims, (1, 1)])
    narrow = fold([*((size, stride * width) for size, stride in dims), (width, 1)])
    if len(narrow) > aclnn.MAX_RANK and any(stride == 0 for _, stride in dims):
        return _broadcast_in_stages(op, out, x, dims, start)

    sizes, strides = zip(*narrow, strict=True)
    out_strides = contiguous_strides(sizes)
    # No launch can gather from more than 8 strided dims, so loop over the shortest ones.
    by_size = sorted(range(len(sizes)), key=sizes.__getitem__)
    looped, kept = by_size[: -aclnn.MAX_RANK], sorted(by_size[-aclnn.MAX_RANK :])
    shape = [sizes[dim] for dim in kept]
    read, written = unexpanded(shape, [strides[d] for d in kept]), [out_strides[d] for d in kept]
    for index in itertools.product(*(range(sizes[dim]) for dim in looped)):
        steps = [*zip(index, looped, strict=True)]
        aclnn.launch(
            op,
            "aclnnInplaceCopy",
            aclnn.view(out, target, shape, written, sum(i * out_strides[d] for i, d in steps)),
            aclnn.view(x, source, *read, start * width + sum(i * strides[d] for i, d in steps)),
        )


def _broadcast_in_stages(op: str, out: Tensor, x: Tensor, dims: list[Dim], start: int) -> None:
    """Build all but the outermost broadcasts in a temporary, whose other dims then fold."""
    last = [dim for dim, (_, stride) in enumerate(dims) if stride == 0][:_BROADCASTS_AT_ONCE]
    inner = [(1 if dim in last else size, stride) for dim, (size, stride) in enumerate(dims)]
    sizes = [size for size, _ in inner]
    stage = allocate(op, out, [math.prod(sizes)], out.dtype)
    gather(op, stage, x, inner, start)
    strides = contiguous_strides(sizes)
    gather(op, out, stage, [(dims[d][0], 0 if d in last else strides[d]) for d in range(len(dims))])


@functools.cache
def copy_route(chip: Chip, dtype: torch.dtype) -> Route:
    return Choice(chip, "broadcast_to", tables.BROADCAST_TO, dtype).as_bits()
