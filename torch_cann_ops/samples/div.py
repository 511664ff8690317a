import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ..routing import tables
from ..routing.routes import name_of
from . import broadcast_to
from .calls import Call, Case, Question
from .rounding import round_once
from .tensors import (
    FLOATS,
    LARGE,
    away_from_zero,
    layouts,
    random_values,
    wide_ranging,
)

SUBNORMALS = Question("Does div keep float32 subnormals?", tables.FLUSHES_SUBNORMALS)


def samples() -> Iterator[Call]:
    def call(
        shape: Sequence[int],
        tile: Sequence[int],
        dtype: torch.dtype = torch.float32,
        divisor_dtype: torch.dtype = torch.float32,
        **kwargs: Any,
    ) -> Call:
        return Call(random_values(shape, dtype), away_from_zero(tile, divisor_dtype), **kwargs)

    for x in layouts((2, 4, 6), torch.float32):
        yield Call(x, away_from_zero((2, 3), torch.float32))
    for divisor in layouts((2, 2, 3), torch.float32, away_from_zero):
        yield Call(random_values((2, 4, 6), torch.float32), divisor)
    yield from (call((4, 6), tile) for tile in ((), (1,), (6,), (4, 1), (4, 6), (2, 6), (4, 2)))
    yield call((), ())
    yield call((0, 4), (3, 2))
    yield call((0, 4), (0, 4))
    yield call((4,) * 5, (2,) * 5)
    yield call((2,) * 10, (2, 1) * 5)
    for dtype, divisor_dtype in itertools.product(FLOATS, FLOATS):
        yield call((4, 10), (2, 5), dtype, divisor_dtype)
        yield call((4, 10), (10,), dtype, dtype, out_dtype=divisor_dtype)


def hard_cases() -> Iterator[Case]:
    rounding = Question("Is division correctly rounded?")
    for dtype, other, out in itertools.product(FLOATS, repeat=3):
        call = Call(wide_ranging((6, 74), dtype), wide_ranging((3, 37), other), out_dtype=out)
        yield Case(f"over tiled {name_of(other)}, to {name_of(out)}", call, rounding)
    for dtype in FLOATS:
        for about, x, divisor in (
            ("large", wide_ranging(LARGE, dtype), wide_ranging((515, 1), dtype)),
            ("transposed", wide_ranging((37, 9), dtype).T, wide_ranging((), dtype)),
            ("tiled in 5 dims", wide_ranging((4,) * 5, dtype), wide_ranging((2,) * 5, dtype)),
        ):
            yield Case(about, Call(x, divisor), rounding)
        info = torch.finfo(dtype)
        specials = [0.0, -0.0, 1.0, -0.25, math.inf, -math.inf, math.nan]
        x = torch.tensor([*specials, info.max], dtype=dtype).repeat(len(specials), 1)
        divisor = torch.tensor(specials, dtype=dtype)[:, None]
        asks = Question("Does div follow IEEE for zeros, overflow, infinity and NaN?")
        yield Case("special values", Call(x, divisor), asks)
        # Each pair has a subnormal operand or quotient.
        tiny = info.smallest_normal
        x = torch.tensor([tiny / 4, tiny * 3, tiny, -tiny / 8], dtype=dtype)
        divisor = torch.tensor([0.125, 16.0, tiny / 2, tiny / 4], dtype=dtype)
        asks = Question("Does div keep float16 and float64 subnormals?")
        in_float32 = dtype in (torch.bfloat16, torch.float32)
        yield Case("subnormals", Call(x, divisor), SUBNORMALS if in_float32 else asks)
    x, divisor = torch.tensor([1e5]), torch.tensor([6e4], dtype=torch.float16)
    yield Case("beyond float16's range", Call(x, divisor))


def reference(x: Tensor, divisor: Tensor, out_dtype: torch.dtype | None = None) -> Tensor:
    # float64 has bits enough that rounding its quotient again gives the float32 one.
    quotient = x.double() / broadcast_to.reference(divisor, x.shape).double()
    if torch.float64 not in (x.dtype, divisor.dtype):
        quotient = round_once(quotient, torch.float32)
    return round_once(quotient, out_dtype or x.dtype)
