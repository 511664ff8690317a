from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from .calls import Call, Case, Question
from .tensors import (
    ALL_DTYPES,
    LARGE,
    as_bytes,
    layouts,
    random_bits,
    random_values,
)


def samples() -> Iterator[Call]:
    for x in layouts((3, 1, 4), torch.float32):
        yield Call(x, [2, 3, 5, 4])
    x = random_values((2, 3), torch.float32)
    yield from (Call(x, shape) for shape in ([2, 3], [-1, -1], [-1, 4, -1, 3], [0, 2, 3]))
    yield Call(x.T, [3, 2])
    yield Call(torch.tensor(1.5), [])
    yield Call(torch.tensor(1.5), [2, 3])
    yield Call(torch.ones(2, 1), [2, 0])
    yield Call(torch.ones(0, 1), [-1, 3])
    yield Call(random_values((2, 1) * 5, torch.float32), [2] * 10)
    for dtype in ALL_DTYPES:
        yield Call(random_bits((3, 1), dtype), [2, 3, 5])
        yield Call(random_bits((5, 3), dtype).T, [2, 3, 5])


def hard_cases() -> Iterator[Case]:
    question = Question("Do copies keep every bit, NaN payloads included?")
    for dtype in ALL_DTYPES:
        x = random_bits((37, 1, 19), dtype)
        yield Case("new and inner dims", Call(x, [2, -1, 3, 19]), question)
        yield Case("strided column", Call(random_bits((70, 3), dtype)[:, 1:2], [70, 33]))
        yield Case("10 dims", Call(random_bits((2, 1) * 5, dtype), [2] * 10))
    yield Case("large", Call(random_bits(LARGE[1:], torch.float32), [*LARGE]))


def reference(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Tiles too, which ``div`` needs."""
    data = as_bytes(x)[(None,) * (len(shape) - x.dim())]
    for dim, length in enumerate(shape):
        if length != -1:
            data = data.index_select(dim, torch.arange(length) % max(data.shape[dim], 1))
    return data.view(x.dtype).squeeze(-1)
