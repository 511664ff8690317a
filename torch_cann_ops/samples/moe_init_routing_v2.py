"""Calls of which a card writes every integer, since only floats can be marked as unwritten."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..formats import float4_e2m1fn_x2, hifloat8
from .calls import Call, Case
from .moe import choices
from .tensors import LARGE, random_values


def routed(x: Tensor, experts: int = 4, k: int = 2, **options: Any) -> Call:
    usual = {"expert_num": experts, "expert_tokens_num_type": 1, "expert_tokens_num_flag": True}
    return Call(x, choices(x.shape[0], experts, k), **usual | options)


def _bfloat16(*shape: int) -> Tensor:
    return random_values(shape, torch.bfloat16)


def samples() -> Iterator[Call]:
    yield routed(torch.randn(9, 8), scale=torch.rand(9), active_expert_range=[0, 4], active_num=18)
    yield routed(torch.randn(8, 5).T, active_expert_range=[1, 3], expert_tokens_num_type=0)
    yield routed(torch.randn(5, 8), scale=torch.rand(5), drop_pad_mode=1, expert_capacity=2)
    yield routed(torch.randn(5, 8).half(), k=4, expert_tokens_num_type=2, row_idx_type=1)
    yield routed(_bfloat16(5, 8), active_num=7)
    yield routed(_bfloat16(0, 8))
    yield routed(random_values((5, 8), torch.int8), scale=torch.rand(5), x_dtype=1)
    yield routed(random_values((5, 8), torch.uint8), x_dtype=hifloat8)
    scale = random_values((3, 2, 2), torch.float8_e8m0fnu)
    yield routed(random_values((3, 96), torch.float8_e4m3fn), scale=scale)
    yield routed(random_values((3, 96), torch.float8_e5m2), scale=scale)
    yield routed(random_values((3, 48), torch.uint8), scale=scale, x_dtype=float4_e2m1fn_x2)

    scale, offset = torch.tensor([70.3]), torch.tensor([-2.6])
    yield routed(_bfloat16(5, 32), quant_mode=0, scale=scale, offset=offset)
    yield routed(_bfloat16(5, 32), quant_mode=1, drop_pad_mode=1, expert_capacity=3)
    for rows in (1, 4):
        yield routed(_bfloat16(5, 32), quant_mode=1, scale=torch.randn(rows, 32))
    yield routed(_bfloat16(3, 32), quant_mode=7, scale=scale)
    for mode in (3, 5, 8, 9, 12):
        yield routed(_bfloat16(3, 176), quant_mode=mode)
    # An odd number of MX blocks. No chip takes float64, and so none is held to the spare scale.
    yield routed(_bfloat16(3, 144).double(), quant_mode=3)


def hard_cases() -> Iterator[Case]:
    yield Case("large", routed(_bfloat16(*LARGE), 16, 4))
    ties = torch.tensor([[127, 0.5, 2.5, -2.5, 62.5, 0.49, -126.5, 0], [0] * 8]).half()
    yield Case("int8 ties, and zeros", routed(ties, quant_mode=1))
    x = torch.randn(3, 304).half()
    x[0], x[1, 0] = 0, 449
    for mode in (2, 3, 4, 6, 11, 14, 15, 16, 17):
        yield Case(f"zeros, and just over 448, in mode {mode}", routed(x, quant_mode=mode))
