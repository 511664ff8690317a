import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from .calls import Call, Case
from .tensors import (
    ALL_DTYPES,
    LARGE,
    layouts,
    random_bits,
    random_values,
)


def samples() -> Iterator[Call]:
    for x in layouts((4, 5, 6), torch.float32):
        yield from (Call(x, [1, -1, 2], dim) for dim in (0, 1, -1))
    x = random_values((6, 4), torch.float32)
    yield from (Call(x, sizes) for sizes in ([6], [-1], [0, 6, 0], [6, -1], [1] * 6))
    yield Call(random_values((70,), torch.float32), [1] * 70)
    yield Call(torch.ones(0, 3), [1, 2], 1)
    yield Call(torch.ones(0, 3), [0, -1])
    yield Call(random_values((2, 1, 2, 2, 3, 2, 1, 2, 2, 2), torch.float32), [1, 2], 4)
    for dtype in ALL_DTYPES:
        yield Call(random_bits((3, 5), dtype), [2, 3], 1)
        yield Call(random_bits((3, 5), dtype).T, [2, 3], 0)


def dynamic_samples(dim_in_tensor: bool) -> Iterator[Call]:
    for call, dtype in zip(samples(), itertools.cycle([torch.int64, torch.int32])):
        yield with_tensors(call, dim_in_tensor, dtype)


def with_tensors(call: Call, dim_in_tensor: bool, dtype: torch.dtype = torch.int64) -> Call:
    """The call with its sizes, and perhaps its dim, moved into tensors."""
    x, sizes, dim = (*call.args, 0)[:3]
    if not isinstance(sizes, Tensor):
        sizes = torch.tensor(sizes, dtype=dtype)
    if dim_in_tensor and not isinstance(dim, Tensor):
        dim = torch.tensor(dim if dtype == torch.int64 else [dim], dtype=dtype)
    return Call(x, sizes, dim)


def hard_cases() -> Iterator[Case]:
    for dtype in ALL_DTYPES:
        x = random_bits((5, 70, 3), dtype)
        yield Case("sizes of 0 and -1", Call(x, [33, 0, -1, 1], 1))
        yield Case("one piece, transposed", Call(x.transpose(0, 1), [70], 0))
        yield Case("40 pieces", Call(x, [1] * 39 + [31], -2))
    x = random_bits(LARGE, torch.float16)
    yield Case("large", Call(x, [200, 321], 1))
    yield Case("515 pieces", Call(x, [1] * 515, 0))


def reference(x: Tensor, sizes: Sequence[int] | Tensor, dim: int | Tensor = 0) -> list[Tensor]:
    dim = int(dim) % x.dim()
    lengths = [int(size) for size in sizes]
    lengths = [x.shape[dim] - sum(lengths) - 1 if n == -1 else n for n in lengths]
    starts = [sum(lengths[:piece]) for piece in range(len(lengths))]
    return [x.narrow(dim, start, n) for start, n in zip(starts, lengths, strict=True)]
