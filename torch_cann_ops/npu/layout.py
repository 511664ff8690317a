"""Describing memory in few dims, since CANN takes at most 8."""

from collections.abc import Iterable, Sequence

from ..meta.common import contiguous_strides

#: A dim's size, then its stride in each of some tensors. A stride of 0 is a broadcast.
Dim = tuple[int, ...]


def fold(dims: Iterable[Dim]) -> list[Dim]:
    """The same elements in the same order, in as few dims as the strides allow."""
    folded: list[Dim] = []
    for dim in dims:
        size, *strides = dim
        if folded and folded[-1][0] == 1:
            folded[-1] = dim
        elif size == 1 and folded:
            continue
        elif folded and [*folded[-1][1:]] == [size * stride for stride in strides]:
            folded[-1] = (folded[-1][0] * size, *strides)
        else:
            folded.append(dim)
    return folded


def unexpanded(sizes: Sequence[int], strides: Sequence[int]) -> tuple[list[int], list[int]]:
    """Sizes and strides in which a broadcast dim has length 1, as CANN expects of an operand."""
    sizes = [size if stride else 1 for size, stride in zip(sizes, strides, strict=True)]
    pairs = zip(strides, contiguous_strides(sizes), strict=True)
    return sizes, [stride or usual for stride, usual in pairs]
