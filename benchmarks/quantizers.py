"""The kernels of the dynamic quantisers, beside eager PyTorch, Inductor and the memory floor.

The peers must give the same bits on Gaussian input, but are spared zeros, NaN and infinity.
"""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

import torch_cann_ops

from . import report
from .inputs import values
from .peers import Case, inductor

E4M3, FP4 = torch.float8_e4m3fn, torch_cann_ops.float4_e2m1fn_x2
# A training batch, a prefill of DeepSeek-V3, and the input of Qwen3-0.6B's down projection.
SHAPES = [(8192, 4096), (2048, 7168), (512, 3072)]


def _int8(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax(-1, keepdim=True).float() * (1 / 127)
    return x.float().div_(scale).round_().to(torch.int8), scale


def _e4m3(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax(-1, keepdim=True).float() * (1 / 448)
    return x.float().div_(scale).to(E4M3), scale


def _mx_scaled(x: Tensor, largest_exponent: int) -> tuple[Tensor, Tensor]:
    blocks = x.unflatten(-1, (-1, 32))
    amax = blocks.abs().amax(-1, keepdim=True).float()
    scale = ((amax.view(torch.int32) >> 23) - largest_exponent).clamp(min=0)
    factor = ((254 - scale) << 23).view(torch.float32)
    return blocks.float().mul_(factor).flatten(-2), scale.to(torch.uint8)


def _mxfp8(x: Tensor) -> tuple[Tensor, Tensor]:
    scaled, scale = _mx_scaled(x, 8)
    return scaled.clamp_(-448, 448).to(E4M3), scale


def _mxfp4(x: Tensor, pack: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    scaled, scale = _mx_scaled(x, 2)
    size = scaled.abs()
    rank = (size * 2).round_().minimum(size.round().add_(2)).minimum((size / 2).round_().add_(4))
    return pack(rank.clamp_(max=7).add_((scaled < 0) * 8.0)), scale


def _pack_by_slices(ranks: Tensor) -> Tensor:
    codes = ranks.to(torch.uint8)
    return codes[:, 0::2] | codes[:, 1::2] << 4


def _pack_by_view(ranks: Tensor) -> Tensor:
    pairs = ranks.to(torch.uint8).view(torch.int16)
    return (pairs | pairs >> 4).to(torch.uint8)


_MXFP4 = {
    "": functools.partial(_mxfp4, pack=_pack_by_slices),
    ", packed by a view": functools.partial(_mxfp4, pack=_pack_by_view),
}
_RECIPES = {
    "int8 by token": (torch_cann_ops.dynamic_quant, torch.int8, {"": _int8}),
    "E4M3FN by token": (torch_cann_ops.dynamic_quant, E4M3, {"": _e4m3}),
    "MXFP8": (torch_cann_ops.dynamic_mx_quant, E4M3, {"": _mxfp8}),
    "MXFP4": (torch_cann_ops.dynamic_mx_quant, FP4, _MXFP4),
}


def _case(recipe: str, shape: tuple[int, int]) -> Case:
    x, (twin, dst_type, spellings) = values(shape, torch.bfloat16), _RECIPES[recipe]
    eager = {f"PyTorch{how}": functools.partial(f, x) for how, f in spellings.items()}
    compiled = {f"Inductor{how}": inductor(f, x) for how, f in spellings.items()}
    return Case(x, lambda: twin(x, dst_type=dst_type), eager | compiled)


CASES = {
    f"{recipe}, {shape[0]} x {shape[1]} bfloat16": functools.partial(_case, recipe, shape)
    for shape in SHAPES
    for recipe in _RECIPES
}

if __name__ == "__main__":
    report.write_table(report.run(__doc__, CASES, rounds=7), "quantizers.md")
