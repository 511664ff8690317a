"""Calls of the quantisers whose scales are float32."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ..formats import hifloat8
from .calls import Call, Case, Question
from .tensors import LARGE, layouts, random_values

HALVES = (torch.bfloat16, torch.float16)
FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2, hifloat8)

_SCALE = Question("Is DynamicQuant's scale amax * (1 / 127) in every tiling?", ("910B",), 1)
_ZEROS = Question("Does a run of zeros quantise to codes of 0?", ("910B", "950"))


def _peaked(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Rows whose int8 scale is a power of two, on which the 910B's tilings agree."""
    x = torch.randn(shape).clamp(-3, 3)
    x[..., :1] = 127 / 32
    return x.to(dtype)


def _smooth_scales(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """They keep the peak of a ``_peaked`` row."""
    scales = torch.rand(shape)
    scales[..., 0] = 1
    return scales.to(dtype)


def dynamic_quant() -> Iterator[Call]:
    for dtype in HALVES:
        x = _peaked((2, 3, 24), dtype)
        yield Call(x)
        yield Call(x, smooth_scales=_smooth_scales((24,), dtype), dst_type=torch.quint4x2)
    ends = torch.tensor([1, 1, 4, 6], dtype=torch.int32)
    yield Call(x, smooth_scales=_smooth_scales((4, 24), x.dtype), group_index=ends)
    for position, x in enumerate(layouts((3, 2, 16), torch.bfloat16)):
        yield Call(x, dst_type=FLOAT8[position % 3])
    yield Call(x, dst_type=hifloat8, quant_mode="pertensor", dst_type_max=15.0)
    yield Call(x, dst_type=258, quant_mode="pertensor", smooth_scales=x[0, 0])
    yield Call(x, dst_type=292, quant_mode="perchannel", smooth_scales=x[0, :, 0])
    yield Call(torch.randn(2, 5), dst_type=torch.int8)
    yield Call(torch.empty(0, 8, dtype=torch.bfloat16))


def dynamic_quant_hard_cases() -> Iterator[Case]:
    for dtype in HALVES:
        yield Case("large", Call(random_values(LARGE, dtype)), _SCALE)
    yield Case("zeros", Call(torch.zeros(2, 32, dtype=torch.float16)), _ZEROS)


def dynamic_block_quant() -> Iterator[Call]:
    for dtype in HALVES:
        yield Call(random_values((2, 130), dtype))
    yield Call(random_values((2, 1, 128), dtype), min_scale=100.0)
    for x in layouts((2, 70), torch.bfloat16):
        yield Call(x, dst_type=torch.float8_e4m3fn, col_block_size=64)
    yield Call(torch.randn(130, 3), dst_type=291, row_block_size=128)
    yield Call(x, dst_type=hifloat8, round_mode="round", dst_type_max=15.0)
    yield Call(torch.randn(2, 5, 7), row_block_size=2, col_block_size=3)


def dynamic_block_quant_hard_cases() -> Iterator[Case]:
    yield Case("large", Call(random_values(LARGE, torch.bfloat16)))
    yield Case("zeros", Call(torch.zeros(2, 128, dtype=torch.float16)), _ZEROS)


def quantize() -> Iterator[Call]:
    def powers(*shape: int) -> Tensor:
        """A card's division need not be correctly rounded, but by these it is exact."""
        return 2.0 ** torch.randint(-7, -3, shape)

    for x in layouts((3, 8), torch.float32):
        yield Call(x, powers(8), None, torch.qint8)
    offsets = torch.tensor([-3, 0, 100], dtype=torch.int32)
    for integers in (torch.int8, torch.quint8, torch.int32):
        yield Call(x, powers(3), offsets, integers, 0)
    for dtype in (torch.float32, *HALVES):
        x, scales, offsets = (random_values(shape, dtype) for shape in ((2, 3, 8), (8,), (8,)))
        yield Call(x, scales * 60, offsets * 10, torch.qint8, -1, False)
    yield Call(x, scales * 4, None, torch.quint4x2, 1, False)
    yield Call(x, scales[:3].view(1, 3, 1) * 60, None, torch.qint8, -2, False)
    for form in FLOAT8:
        yield Call(x, powers(1), None, form, -1)
    yield Call(x, scales * 300, None, torch.float8_e4m3fn, -1, False)
    yield Call(torch.arange(-4.0, 4), torch.tensor([2.0]), None, torch.qint8, 0)  # ties
    yield Call(torch.empty(0, 8), powers(8), None, torch.qint8)
