"""Row groups on a device, without a search, a scatter or a wait for the host."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..meta import groups
from ..routing import settings

# Bounds temporary memory: an encoder holds about a dozen int32 tensors of this size, 200 MiB.
BLOCK_ELEMENTS = 2**22


def checked_ends(
    op: str, data: Tensor, group_list: Tensor, group_list_type: int, padded: bool
) -> Tensor:
    """Each group's end row, as int64 on the device of ``data``; checked where that is asked for."""
    if group_list.is_cpu or settings.current("check_values"):
        ends = groups.read_ends(op, group_list, data.shape[0], group_list_type, padded)
        return torch.tensor(ends, dtype=torch.int64, device=data.device)
    return unchecked_ends(data, group_list, group_list_type)


def unchecked_ends(data: Tensor, group_list: Tensor, group_list_type: int) -> Tensor:
    """Each group's end row, as int64 on the device of ``data``."""
    return as_ends(group_list.to(data.device), data.shape[0], group_list_type)


def as_ends(group_list: Tensor, rows: int, group_list_type: int) -> Tensor:
    """Each group's end row, as int64, for a ``group_list`` with any leading dims."""
    if group_list_type == 1:
        # The 910B's AI Core has no int64 Cumsum.
        dtype = torch.int32 if isinstance(rows, int) and rows < 2**31 else torch.int64
        group_list = group_list.to(dtype).cumsum(-1, dtype=dtype)
    return group_list.long()


def group_of_rows(ends: Tensor, first_row: int, rows: int) -> Tensor:
    """Each row's group, or G for padding. In range whatever ``ends`` holds."""
    row = torch.arange(first_row, first_row + rows, device=ends.device)
    return (row[:, None] >= ends).sum(1, dtype=torch.int32)


def with_padding(scale: Tensor) -> Tensor:
    """Each group's scale, and then 0 for the padding."""
    return torch.constant_pad_nd(scale, (0, 1))


def scale_of_rows(scale: Tensor, group: Tensor) -> Tensor:
    """A column with each row's scale, which is 0 for padding."""
    return with_padding(scale).index_select(0, group)[:, None]


def as_matrix(data: Tensor) -> Tensor:
    return data.reshape(data.shape[0], math.prod(data.shape[1:]))


def blocks(data: Tensor, out: Tensor, group_count: int) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Matching 2-d blocks of ``data`` and of the contiguous ``out``, each with its first row."""
    rows, columns = as_matrix(out).shape
    height = max(1, BLOCK_ELEMENTS // max(columns, group_count))
    for top in range(0, rows if columns else 0, height):
        source, target = as_matrix(data[top : top + height]), as_matrix(out[top : top + height])
        for left in range(0, columns, BLOCK_ELEMENTS):
            span = slice(left, left + BLOCK_ELEMENTS)
            yield top, source[:, span], target[:, span]
