"""Splits and row groups in tensor arithmetic, for when their values cannot be read.

The rules are those of ``meta``, which words the error wherever there are values to quote.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .._torch_private import assert_in_graph, is_traced
from ..composite.groups import as_ends
from ..meta import groups
from ..meta.common import contiguous_strides
from ..routing import settings


def split_axis(dim: Tensor, rank: int) -> Tensor:
    """A bool for each of ``rank`` dims, true for the one that ``dim`` names."""
    dims = torch.arange(rank, device=dim.device)
    return (dims == dim.reshape(1)) | (dims - rank == dim.reshape(1))


def lengths_of(shape: Sequence[int], device: torch.device) -> Tensor:
    """A shape as a tensor, without fixing its symbolic sizes."""
    return torch.stack([torch.full((), n, dtype=torch.int64, device=device) for n in shape])


def resolve_sizes(size_splits: Tensor, length: int | Tensor) -> Tensor:
    """The int64 sizes with any -1 resolved. The graph refuses those that ``split_v`` would."""
    given = size_splits.long()
    rest = given == -1
    sizes = torch.where(rest, length - given.clamp(min=0).sum(), given)
    in_range = ((sizes >= 0) & (sizes <= length)).all()  # so that the total cannot wrap round
    assert_in_graph(
        in_range & (rest.sum() <= 1) & (sizes.sum() == length),
        "split_v: size_splits must total the length of the dim, and be non-negative but for one -1",
    )
    return sizes


def join(pieces: list[Tensor], shape: Sequence[int], size_splits: Tensor, dim: Tensor) -> Tensor:
    """Undo ``split_v_dynamic_dim``: gather each element of ``shape`` from the flattened pieces."""
    device, rank = pieces[0].device, len(shape)
    axis = split_axis(dim.to(device), rank)
    outer, length, inner = (
        (lengths_of(choices, device) * axis).sum()
        for choices in (
            [math.prod(shape[:d]) for d in range(rank)],
            shape,
            contiguous_strides(shape),
        )
    )
    sizes = resolve_sizes(size_splits.to(device), length)
    ends = sizes.cumsum(0)
    piece_at = (torch.arange(sum(shape), device=device)[:, None] >= ends).sum(1)
    # Seen as a matrix of `outer` rows, each piece is a range of columns.
    position = torch.arange(math.prod(shape), device=device)
    row, column = position // (length * inner), position % (length * inner)
    piece = piece_at.index_select(0, column // inner)
    start = ((ends - sizes) * inner).index_select(0, piece)
    width = (sizes * inner).index_select(0, piece)
    source = start * outer + row * width + column - start
    return torch.cat([part.reshape(-1) for part in pieces]).index_select(0, source).view(shape)


def group_ends(
    op: str, group_list: Tensor, rows: int, group_list_type: int, padded: bool
) -> Tensor:
    """Each group's end row, as int64, for a ``group_list`` with any leading dims.

    Values are checked when the kernels would check them. The ends are in ``[0, rows]`` regardless.
    """
    values = group_list.long()
    ends = as_ends(values, rows, group_list_type)
    if group_list.is_cpu or settings.current("check_values"):
        valid = ((values >= 0) & (values <= rows)).all(-1)  # so a wrapped total is negative
        valid = valid & (ends[..., 1:] >= ends[..., :-1]).all(-1)
        valid = valid & ((ends[..., -1] <= rows) if padded else (ends[..., -1] == rows))
        if is_traced(group_list):
            assert_in_graph(
                valid.all(),
                f"{op}: group_list must give groups of non-negative length that "
                f"{'fit in' if padded else 'cover'} the rows",
            )
        elif not valid.all():
            groups.read_ends(op, group_list[~valid][0], rows, group_list_type, padded)
    return ends.clamp(0, rows)
