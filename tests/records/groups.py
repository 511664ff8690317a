"""What the records of the two grouped ops share."""

import numpy as np

from tests.tensors import THREAD_EDGES, VECTOR_EDGES, layouts
from torch_cann_ops.samples.groups import random_groups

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
