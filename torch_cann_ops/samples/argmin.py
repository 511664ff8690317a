import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from .calls import Call, Case, Question
from .tensors import (
    FLOATS,
    INTEGERS,
    LARGE,
    layouts,
    random_values,
)

DTYPES = (*FLOATS, *INTEGERS)


def tied(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Few distinct values, so that the smallest comes up in many lanes; 0.0 ties with -0.0."""
    values = torch.randint(0, 6, shape).to(dtype)
    return torch.where((values == 0) & (torch.rand(shape) < 0.5), -values, values)


def with_nans(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Infinities and rare NaNs of both signs; for integers, the ends of the range."""
    if dtype in FLOATS:
        special = torch.tensor([math.nan, -math.nan, -math.inf, math.inf]).to(dtype)
    else:
        special = torch.tensor([torch.iinfo(dtype).min, torch.iinfo(dtype).max] * 2, dtype=dtype)
    rare = torch.rand(shape) < 2 / max((*shape, 8))
    return torch.where(rare, special[torch.randint(4, shape)], random_values(shape, dtype))


def samples() -> Iterator[Call]:
    for dtype in DTYPES:
        yield Call(tied((5, 37), dtype), 1)
        yield Call(with_nans((9, 35), dtype), 0)
    for x in layouts((3, 4, 5), torch.float32, tied):
        yield from (Call(x, dim) for dim in (None, 0, 1, -1))
    x = random_values((4, 1, 6), torch.float32)
    yield Call(x)
    yield Call(x, 1)
    yield Call(x, None, True)
    yield Call(x, -3, True)
    yield Call(x, 2, out_dtype=torch.int32)
    yield Call(x, None, out_dtype=torch.int64)
    yield from (Call(torch.tensor(2.0), dim, True) for dim in (None, 0, -1))
    yield Call(torch.empty(0, 3), 1)
    yield Call(torch.empty(2, 3, 0), 1, True)
    yield Call(random_values((2, 1, 2, 2, 3, 2, 1, 2, 2, 2), torch.float64), 4)
    yield Call(torch.tensor([2**24 + 1, 2**24]))
    yield Call(torch.tensor([2**24 + 1, 2**24], dtype=torch.int32))


def hard_cases() -> Iterator[Case]:
    for dtype in DTYPES:
        yield Case("rows", Call(_one_minimum(LARGE, dtype, 1), 1))
        x = _one_minimum((3, 70, 37), dtype, 1)
        yield Case("middle dim, to int32", Call(x, 1, True, out_dtype=torch.int32))
        yield Case("flattened, transposed", Call(_one_minimum((999,), dtype, 0).view(27, 37).T))
        yield Case("9 dims", Call(_one_minimum((2, 3, 2, 1, 2, 2, 3, 2, 2), dtype, 6), -3))
        patterns = {"Does argmin give a tie to the lowest index?": ("ties", 9.0, 3.0, 3.0)}
        if dtype in FLOATS:
            tiny, lowest = torch.finfo(dtype).smallest_normal, torch.finfo(dtype).min
            patterns |= {
                "Does the first NaN win argmin?": ("NaN", 1.0, math.nan, -math.inf),
                "Does -0.0 tie with 0.0 in argmin?": ("signed zeros", 1.0, 0.0, -0.0),
                "Does argmin order subnormals?": ("subnormals", tiny, tiny / 2, tiny / 4),
                "Does argmin order infinities?": ("infinities", math.inf, lowest, -math.inf),
            }
        for question, (about, usual, *rare) in patterns.items():
            # From rows with no rare value to rows full of them, in either order.
            is_rare = torch.rand(24, 2051) < torch.logspace(-4, 0, 24)[:, None]
            values = torch.tensor([usual, *rare], dtype=torch.float64).to(dtype)
            x = values[is_rare * torch.randint(1, 3, is_rare.shape)]
            yield Case(f"{about} in rows", Call(x, 1), Question(question))
            yield Case(f"{about} in columns", Call(x.T.contiguous(), 0), Question(question))


def _one_minimum(shape: Sequence[int], dtype: torch.dtype, dim: int) -> Tensor:
    x = random_values(shape, dtype)
    lowest = -100 if dtype in FLOATS else torch.iinfo(dtype).min
    index = torch.randint(shape[dim], x.narrow(dim, 0, 1).shape)
    return x.clamp(min=lowest + 1).scatter(dim, index, lowest)


def reference(
    x: Tensor, dim: int | None = None, keepdim: bool = False, out_dtype: torch.dtype = torch.int64
) -> Tensor:
    dim = dim if x.dim() else None
    x = x.double() if x.is_floating_point() else x.long()
    rows = x.reshape(-1) if dim is None else x.movedim(dim, -1)
    is_nan = rows != rows
    wins = torch.where(is_nan.any(-1, keepdim=True), is_nan, rows == rows.amin(-1, keepdim=True))
    first = torch.where(wins, torch.arange(rows.shape[-1]), rows.shape[-1]).amin(-1).to(out_dtype)
    if not keepdim:
        return first
    return first.reshape([1] * x.dim()) if dim is None else first.unsqueeze(dim)
