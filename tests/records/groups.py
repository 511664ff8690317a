"""What the records of the two grouped ops share."""

import numpy as np
import torch

from tests.tensors import THREAD_EDGES, VECTOR_EDGES, layouts

from .base import Call


def row_slices(group_list, group_list_type):
    ends = (group_list.cumsum(0) if group_list_type == 1 else group_list).tolist()
    return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]


def row_scales(data, scale, group_list, group_list_type):
    """Each row's scale, shaped to broadcast against `data`; 0 for padding."""
    scales = np.zeros((len(data),) + (1,) * (data.dim() - 1), np.float32)
    for rows, value in zip(row_slices(group_list, group_list_type), scale.tolist(), strict=True):
        scales[rows] = value
    return scales


def random_groups(rows, count):
    """A scale and a list of end rows for uneven groups."""
    ends = torch.randint(rows + 1, (count,)).sort().values
    ends[-1] = rows
    return torch.rand(count) * 100 + 0.1, ends


def samples(dtype, make):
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


def edges(dtype, make):
    for n in VECTOR_EDGES:
        yield Call(make((5, n), dtype), *random_groups(5, 4))
    for n in THREAD_EDGES:
        yield Call(make((n, 1), dtype), *random_groups(n - 100, 3), padded=True)
    for data in layouts((130, 67, 37), dtype, make):
        yield Call(data, *random_groups(130, 9))
    # Both transposed and periodic.
    yield from (
        Call(make((1000, 3), dtype).T.expand(101, 3, 1000), *random_groups(101, 2))
        for _ in range(3)
    )
    yield Call(make((1, 2**18 + 5), dtype), *random_groups(1, 1))
