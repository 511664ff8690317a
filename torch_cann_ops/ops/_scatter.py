"""Writing slices of a tensor in place, at a cost that does not depend on the tensor's size."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._torch_private import func_transforms_active, is_traced
from ..composite.copying import as_integers
from ..meta.common import FLOAT_DTYPES


def surely_below(indices: Tensor, end: int) -> bool:
    """Whether all are seen to be in ``[0, end)``. That is usual, and costs far less to tell."""
    if not (_has_values(indices) and indices.numel()):
        return False
    least, most = indices.aminmax()
    return int(least) >= 0 and int(most) < end


def write(target: Tensor, index: Sequence[Tensor], slices: Tensor, kept: Tensor | None) -> None:
    """``target[index] = slices``, or only where ``kept``, which has the shape of each index.

    A compiler may put a write before the assertion that guards it, so a bad call must keep nothing.
    """
    if not (target.numel() and slices.numel()):
        return
    if target.dtype not in FLOAT_DTYPES and not target.is_complex():
        # PyTorch cannot index some 8-bit floats and unsigned integers.
        target, slices = as_integers(target), as_integers(slices)
    if kept is None:
        target.index_put_(tuple(index), slices)
    elif _has_values(kept):
        target.index_put_(tuple(positions[kept] for positions in index), slices[kept])
    else:
        _write_redirected(target, index, slices, kept)


def _has_values(tensor: Tensor) -> bool:
    return not (tensor.is_meta or is_traced(tensor) or func_transforms_active())


def _write_redirected(
    target: Tensor, index: Sequence[Tensor], slices: Tensor, kept: Tensor
) -> None:
    """The same effect with no size that depends on a value: the others repeat a write that is kept.

    If none is, they all put back what the target's first slice holds.
    """
    slices, kept = slices.flatten(0, kept.dim() - 1), kept.flatten()
    index = [torch.where(kept, positions.flatten(), 0) for positions in index]
    first = kept.int().argmax(0, keepdim=True)
    place = [positions[first] for positions in index]
    per_slice = (-1, *[1] * (slices.dim() - 1))
    repeated = torch.where(kept[first].view(per_slice), slices[first], target[tuple(place)])
    slices = torch.where(kept.view(per_slice), slices, repeated)
    index = [torch.where(kept, *choices) for choices in zip(index, place, strict=True)]
    target.index_put_(tuple(index), slices)
    # Once more by itself, so that only one of the repeats gets a gradient.
    target.index_put_(tuple(place), repeated)
