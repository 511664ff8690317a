import itertools
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..routing import tables
from . import formats, groups
from .calls import Call, Case, Question
from .tensors import (
    LARGE,
    random_bits,
    random_values,
    wide_ranging,
)

DTYPES = (torch.float16, torch.bfloat16, torch.float32)
NONFINITE_AMAX = Question(
    "Does the amax of a 16-bit group keep infinity and NaN?", tables.SATURATES_16_BIT_AMAX, output=1
)


def samples() -> Iterator[Call]:
    yield from groups.samples(torch.float32, random_values)
    for dtype in DTYPES:
        for round_mode, dst_type in formats.MODES.values():
            x = random_values((9, 37), dtype)
            yield Call(x, *groups.random_groups(9, 4), round_mode, dst_type)
    x = random_values((4, 5), torch.bfloat16)
    for spelling in (34, 290, 291, 292, torch.float8_e5m2, torch.float8_e4m3fn):
        yield Call(x, *groups.random_groups(4, 2), dst_type=spelling)
    x = torch.tensor([[1.0, -0.0], [math.nan, 2.0], [-math.inf, 3.0], [math.nan, -4.0]])
    for round_mode, dst_type in formats.MODES.values():
        yield Call(x, torch.ones(3), torch.tensor([1, 2, 3]), round_mode, dst_type, padded=True)


def hard_cases() -> Iterator[Case]:
    one, one_row = torch.ones(1), torch.tensor([1])
    for dtype, (form, mode) in itertools.product(DTYPES, formats.MODES.items()):
        asks = Question(f"Does the cast to {form} round and saturate as documented?")
        x = _whole_range(dtype, formats.CODE_DTYPES[mode[1]])[None]
        yield Case(f"the whole range to {form}", Call(x, one, one_row, *mode), asks)
        x = wide_ranging((400, 37), dtype)
        yield Case(f"scaled to {form}", Call(x, one * 3.7, torch.tensor([400]), *mode))
        x = torch.tensor([[1, math.inf], [-math.inf, 1], [math.nan, 1], [1, -math.nan]]).to(dtype)
        call = Call(x, torch.ones(4), torch.arange(1, 5), *mode)
        asks = Question("Does a float32 amax keep inf and NaN?")
        yield Case(f"infinity and NaN to {form}", call, NONFINITE_AMAX if x.itemsize == 2 else asks)
    mode = formats.MODES["E4M3FN"]
    for dtype in DTYPES:
        asks = Question("Is the amax of an empty group 0?")
        for case in groups.hard_cases(wide_ranging((400, 37), dtype), *mode):
            yield case._replace(asks=asks) if case.about == "empty groups" else case
        tiny = torch.finfo(dtype).smallest_normal
        x = (torch.arange(-15, 16, dtype=torch.float64) * tiny / 16).to(dtype)[None]
        asks = Question("Does quantisation keep subnormal inputs?")
        yield Case("subnormals", Call(x, one / tiny, one_row, *mode), asks)
    x = wide_ranging(LARGE, torch.bfloat16)
    yield Case("large", Call(x, torch.tensor([0.3, 9.0]), torch.tensor([200, 515]), *mode))


def _whole_range(dtype: torch.dtype, code_dtype: torch.dtype) -> Tensor:
    if dtype == torch.float32:
        # Each code's value and each tie, with the floats on either side, then random bits.
        grid = formats.code_values(code_dtype).unique()
        edges = torch.cat([grid, (grid[1:] + grid[:-1]) / 2]).float().view(torch.int32)
        bits = torch.cat([edges - 1, edges, edges + 1, random_bits((2**16,), torch.int32)])
    else:
        bits = torch.arange(-(2**15), 2**15, dtype=torch.int16)
    values = bits.view(dtype)
    return values[values.isfinite()]


def reference(
    x: Tensor,
    scale: Tensor,
    group_list: Tensor,
    round_mode: str | None = None,
    dst_type: int | torch.dtype = 35,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[Tensor, Tensor]:
    number = formats.cann_number(dst_type)
    round_mode = round_mode or ("round" if number == 34 else "rint")
    factor, slices = groups.scale_of_elements(x, scale, group_list, group_list_type)
    codes = formats.encode((x.double() * factor).float(), number, round_mode)
    amax = [x[rows].abs().max() if x[rows].numel() else x.new_zeros(()) for rows in slices]
    return codes.view(formats.CODE_DTYPES[number]), torch.stack(amax)
