"""None of these leaves rows over, whose codes a card would not write."""

from collections.abc import Iterator

import torch
from torch import Tensor

from .calls import Call
from .tensors import layouts


def _sums(*shape: int) -> Tensor:
    return torch.randint(-3000, 3000, shape, dtype=torch.int32)


def _scales(*shape: int) -> Tensor:
    return torch.rand(shape) + 0.5


def samples() -> Iterator[Call]:
    x, counts = _sums(4, 64), torch.tensor([1, 0, 3])
    dense = {"weight_scale": _scales(64) / 50, "activation_scale": _scales(4) / 20}
    grouped = {**dense, "weight_scale": _scales(3, 64) / 50, "group_index": counts}
    yield Call(x, **dense, quant_scale=_scales(32), activate_left=True, quant_mode=1)
    yield Call(x, **grouped, quant_scale=_scales(3, 32), activate_left=True, quant_mode=1)
    yield Call(x, **dense, bias=_sums(64), quant_mode=1)
    yield Call(x, **dense, bias=torch.randn(64), quant_mode=1)
    yield Call(x, **dense, quant_scale=_scales(1) / 30, quant_offset=_scales(1) * 9)
    yield Call(x, **grouped, quant_scale=_scales(3) / 30, quant_offset=_scales(3) * 9)
    variant = {"activate_left": True, "quant_mode": 1, "clamp_limit": 2.0}
    yield Call(x, **grouped, **variant, swiglu_mode=1)
    yield Call(x, **grouped, **variant, swiglu_mode=2, glu_alpha=0.5, glu_bias=2.0)
    for floats in layouts((2, 16), torch.bfloat16):
        yield Call(floats, quant_mode=1)
    floats = torch.randn(2, 3, 16).half()
    yield Call(floats, quant_mode=1, dst_type=torch.float8_e4m3fn, round_mode=0, activate_dim=-1)
    yield Call(floats[0, :0], quant_mode=1)
