import functools
from collections.abc import Iterator

import torch
from torch import Tensor

from .calls import Call, Case
from .products import (
    E2M1,
    E8M0,
    HIFLOAT8,
    fp4,
    fp8,
    hifloat8,
    int8,
    mx_scales,
    packed_scales,
    scales,
    typed_fp4,
)

_to_half = functools.partial(Call, output_dtype=torch.float16)
_to_bfloat = functools.partial(Call, output_dtype=torch.bfloat16)
_to_float = functools.partial(Call, output_dtype=torch.float32)
_mx = functools.partial(_to_float, scale_dtype=E8M0, pertoken_scale_dtype=E8M0)


def typical_call(x1: Tensor) -> Call:
    return _to_half(x1, x1.new_empty(64, 64), x1.new_empty(64, dtype=torch.float32))


def samples() -> Iterator[Call]:
    x1, x2, scale, tokens = int8(3, 32), int8(32, 16), scales(16), scales(3)
    bias, integers = torch.randn(16), torch.randint(-9999, 9999, (16,), dtype=torch.int32)
    yield _to_half(x1, x2, scale, pertoken_scale=tokens, bias=bias)
    yield _to_bfloat(x1, int8(16, 32).T, scale.bfloat16(), pertoken_scale=tokens, bias=integers)
    yield _to_bfloat(x1[:0], x2, scale, pertoken_scale=tokens[:0])
    yield _to_bfloat(int8(2, 3, 32), x2, scale[:1], bias=torch.randn(2, 1, 16))
    yield _to_half(x1, x2, scale, bias=integers)
    yield Call(x1, x2, scale, bias=integers, output_dtype=torch.int32)
    yield Call(x1, x2, packed_scales([16], offset=-100))
    yield Call(x1, x2, torch.tensor([2.0**-7]), offset=bias * 100)

    x1, x2 = fp8(3, 32), fp8(32, 16, dtype=torch.float8_e5m2)
    yield _to_float(x1, x2, scale, pertoken_scale=tokens, bias=bias)
    yield _to_float(x1, x2, scale, bias=bias)
    x1, x2 = hifloat8(3, 32), hifloat8(32, 16)
    yield _to_bfloat(x1, x2, packed_scales([16]), x1_dtype=HIFLOAT8, x2_dtype=HIFLOAT8)
    x1, x2, scale = fp8(3, 160), fp8(130, 160).T, scales(2, 2).T
    yield _to_float(x1, x2, scale, pertoken_scale=scales(3, 2), group_sizes=[1, 128, 128])

    # The last block is short, and the number of blocks is odd.
    tokens, scale = mx_scales(3, 2), mx_scales(16, 2).transpose(0, 1)
    yield _mx(
        fp8(3, 72, dtype=torch.float8_e5m2),
        fp8(16, 72).T,
        scale,
        pertoken_scale=tokens,
        bias=bias,
        group_sizes=[1, 1, 32],
    )
    mx_fp4 = functools.partial(_mx, pertoken_scale=tokens, x2_dtype=E2M1, group_sizes=[0, 0, 32])
    yield mx_fp4(fp4(3, 36), fp4(16, 36).T, scale, x1_dtype=E2M1)
    yield mx_fp4(typed_fp4(3, 36), fp4(72, 8), scale.contiguous(), x1_dtype=E2M1)
    yield mx_fp4(fp8(3, 72), fp4(16, 36).T, scale, output_dtype=torch.bfloat16)


def hard_cases() -> Iterator[Case]:
    x1, x2 = (torch.randint(100, 128, shape).char() for shape in ((2, 5000), (5000, 16)))
    yield Case("sums beyond 2^24", Call(x1, x2, torch.ones(1), output_dtype=torch.int32))
