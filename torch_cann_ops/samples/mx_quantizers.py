"""Calls of the MX quantisers."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from .calls import Call, Case, Question
from .tensors import LARGE, layouts, random_values, wide_ranging

_E4M3FN, _E5M2, _E1M2 = torch.float8_e4m3fn, torch.float8_e5m2, 297
_LEAST = Question("Does an MX block with the least scale keep its values?", ("950",))


def _ties() -> Tensor:
    """Every FP4 value and every tie between two, of both signs, in blocks whose scale is 1."""
    quarters = torch.arange(32, dtype=torch.bfloat16) / 4
    return torch.stack([quarters, -quarters])


def one_axis() -> Iterator[Call]:
    for dtype in (torch.bfloat16, torch.float16, torch.float32):
        x = wide_ranging((2, 70), dtype)  # an odd number of blocks, and a short last one
        yield Call(x)
        yield Call(x, dst_type=_E4M3FN)
        yield Call(x, dst_type=291, scale_alg=1)
    for x in layouts((2, 34), torch.bfloat16):
        yield Call(x, dst_type=292, scale_alg=1)
    yield Call(x / 4, dst_type=_E4M3FN, scale_alg=1, max_low_bound=2.0)
    for round_mode in ("rint", "round", "floor"):
        yield Call(_ties(), round_mode=round_mode)
    yield Call(_ties(), dst_type=_E1M2)
    yield Call(wide_ranging((2, 70, 2), torch.float16), axis=-2)
    yield Call(wide_ranging((130, 3), torch.bfloat16), axis=0, dst_type=_E5M2, block_size=64)
    yield Call(torch.zeros(4, dtype=torch.bfloat16))
    yield Call(torch.empty(0, 64, dtype=torch.bfloat16))


def one_axis_hard_cases() -> Iterator[Case]:
    x = random_values(LARGE, torch.bfloat16)
    yield Case("large", Call(x, dst_type=_E4M3FN))
    yield Case("large, by column", Call(x, axis=0, dst_type=_E4M3FN))
    yield Case("least scale", Call(x[:2, :64] * 1e-37, dst_type=_E4M3FN), _LEAST)
    x = x[:3, :96].clone()
    x[0, 40], x[1, 0], x[2, 95] = math.nan, -math.inf, torch.finfo(x.dtype).max
    yield Case("extremes", Call(x, dst_type=_E4M3FN))


def dual_axis() -> Iterator[Call]:
    yield Call(wide_ranging((70, 6), torch.bfloat16))
    yield Call(wide_ranging((2, 3, 70), torch.float16), dst_type=_E4M3FN, scale_alg=1)
    yield Call(wide_ranging((5, 33), torch.bfloat16).T, dst_type=291, dst_type_max=None)
    yield Call(_ties(), round_mode="round")


def grouped() -> Iterator[Call]:
    """None of these has a gap among its scales, which a card would leave unwritten."""

    def ends(*rows: int) -> Tensor:
        return torch.tensor(rows, dtype=torch.int32)

    yield Call(wide_ranging((100, 4), torch.bfloat16), ends(70, 100))
    x = wide_ranging((2, 50), torch.float16).T
    yield Call(x, ends(10, 50), dst_type=_E4M3FN, scale_alg=1)
    yield Call(x, ends(50), dst_type=296, round_mode="floor")
    yield Call(x.float(), ends(1, 2, 50).long(), dst_type=292)
