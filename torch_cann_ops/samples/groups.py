"""What the samples and references of the two grouped ops share."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .calls import Call, Case
from .tensors import (
    Maker,
    layouts,
    wide_ranging,
)


def random_groups(rows: int, count: int) -> tuple[Tensor, Tensor]:
    """A scale and a list of end rows for uneven groups."""
    ends = torch.randint(rows + 1, (count,)).sort().values
    ends[-1] = rows
    return torch.rand(count) * 100 + 0.1, ends


def samples(dtype: torch.dtype, make: Maker) -> Iterator[Call]:
    """Calls that cover layouts and ways to give groups, with the data first."""
    scale, ends = torch.tensor([2.0, 0.5, 30.0]), torch.tensor([2, 2, 6])
    for data in layouts((6, 3, 5), dtype, make):
        yield Call(data, scale, ends)
    data = make((6, 7), dtype)
    yield Call(data, scale, ends.int())
    yield Call(data, scale[:1], ends[2:])
    yield Call(data, torch.tensor([0.0, 1.0, -3.0]), ends)
    yield Call(data, scale.repeat_interleave(2)[::2], ends.repeat_interleave(2)[::2])
    yield Call(data, scale, torch.tensor([0, 6, 0]), group_list_type=1)
    yield Call(data, scale, torch.tensor([1, 2, 3], dtype=torch.int32), group_list_type=1)
    yield Call(data, scale, torch.tensor([1, 3, 4]), padded=True)
    yield Call(data, scale, torch.tensor([1, 0, 2]), group_list_type=1, padded=True)
    yield Call(data, scale, torch.tensor([0, 0, 0]), padded=True)
    yield Call(data, scale, ends, padded=True)
    yield Call(make((0, 7), dtype), scale, torch.tensor([0, 0, 0]))
    yield Call(make((6, 0), dtype), scale, ends)
    yield Call(make((6, 1, 2, 1, 2, 1, 2, 1, 2, 2), dtype), scale, ends)
    yield Call(make((500, 3), dtype), *random_groups(500, 400))


def hard_cases(data: Tensor, *args: Any) -> Iterator[Case]:
    """Ways to group 400 rows. ``args`` follow the groups in each call."""
    scale = wide_ranging((400,), torch.float32).abs()
    yield Case("three groups", Call(data, scale[:3], torch.tensor([1, 150, 400]), *args))
    yield Case("empty groups", Call(data, scale[:5], torch.tensor([0, 7, 7, 400, 400]), *args))
    counts = torch.tensor([9, 30, 200], dtype=torch.int32)
    call = Call(data[:, 1::2], scale[:3], counts, *args, group_list_type=1, padded=True)
    yield Case("strided, padded counts", call)
    yield Case("400 groups", Call(data, scale, torch.arange(1, 401), *args))
    yield Case("no rows", Call(data[:0], scale[:2], torch.tensor([0, 0]), *args))


def scale_of_elements(
    data: Tensor, scale: Tensor, group_list: Tensor, group_list_type: int
) -> tuple[Tensor, list[slice]]:
    """Also returns each group's rows."""
    ends = (group_list.cumsum(0) if group_list_type else group_list).tolist()
    groups = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
    factor = torch.zeros(data.shape, dtype=torch.float64)
    for rows, value in zip(groups, scale.tolist(), strict=True):
        factor[rows] = value
    return factor, groups
