from collections.abc import Iterator

import torch
from torch import Tensor

from ..routing.routes import name_of
from . import formats, groups
from .calls import Call, Case, Question
from .rounding import round_once
from .tensors import (
    FLOATS,
    LARGE,
    random_bits,
)


def every_code(dtype: torch.dtype, rows: int) -> Tensor:
    return torch.arange(256, dtype=torch.uint8).repeat(rows, 1).view(dtype)


def samples() -> Iterator[Call]:
    yield from groups.samples(torch.uint8, random_bits)
    for dtype in formats.CODE_DTYPES.values():
        yield Call(random_bits((5, 4), dtype).T, *groups.random_groups(4, 2))
        for out_dtype in FLOATS:
            scale, ends = torch.tensor([1.0, 0.0, 3.3]), torch.tensor([1, 2, 3])
            yield Call(every_code(dtype, 4), scale, ends, out_dtype=out_dtype, padded=True)


def hard_cases() -> Iterator[Case]:
    for dtype in formats.CODE_DTYPES.values():
        codes, ends = every_code(dtype, 4), torch.arange(1, 5)
        for out in FLOATS:
            call = Call(codes, torch.tensor([1.0, 3.7, 0.0, -0.011]), ends, out_dtype=out)
            yield Case(f"every code to {name_of(out)}", call)
        call = Call(codes, torch.tensor([3e38, 1.1e36, 1e-40, 2e-38]), ends)
        asks = Question("Does dequantisation keep subnormal scales and results?")
        yield Case("extreme scales", call, asks)
        yield from groups.hard_cases(random_bits((400, 37), dtype))
    y = random_bits(LARGE, torch.float8_e4m3fn)
    yield Case("large", Call(y, torch.tensor([0.3, 9.0]), torch.tensor([200, 515])))


def reference(
    y: Tensor,
    scale: Tensor,
    group_list: Tensor,
    out_dtype: torch.dtype = torch.float32,
    group_list_type: int = 0,
    padded: bool = False,
) -> Tensor:
    factor, _ = groups.scale_of_elements(y, scale, group_list, group_list_type)
    values = formats.code_values(y.dtype)[y.view(torch.uint8).long()]
    return round_once(torch.where(factor == 0, 0.0, values / factor).float(), out_dtype)
