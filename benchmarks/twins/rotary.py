"""Rotary embeddings, in bfloat16 and computed in float32."""

import torch
from torch import Tensor

import torch_cann_ops as cann

from ..peers import Run
from . import Case


def _random(*shapes: tuple[int, ...]) -> list[Tensor]:
    return [torch.randn(shape).bfloat16() for shape in shapes]


def _by_halves(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    x = x.float()
    first, second = x.chunk(2, -1)
    return (x * cos.float() + torch.cat([-second, first], -1) * sin.float()).bfloat16()


def _half(tokens: int) -> tuple[Run, Run]:
    args = _random((1, tokens, 32, 128), *[(1, tokens, 1, 128)] * 2)
    return lambda: cann.rotary_mul(*args), lambda: _by_halves(*args)


def _interleave(tokens: int) -> tuple[Run, Run]:
    x, cos, sin = _random((1, tokens, 32, 128), *[(1, tokens, 1, 128)] * 2)

    def spelling() -> Tensor:
        wide = x.float()
        turned = torch.stack([-wide[..., 1::2], wide[..., ::2]], -1).flatten(-2)
        return (wide * cos.float() + turned * sin.float()).bfloat16()

    return lambda: cann.rotary_mul(x, cos, sin, "interleave"), spelling


def _query_and_key(tokens: int) -> tuple[Run, Run]:
    query, key, cos, sin = _random(*((tokens, heads, 128) for heads in (32, 8, 1, 1)))
    return (
        lambda: cann.apply_rotary_pos_emb(query, key, cos, sin, "TND"),
        lambda: (_by_halves(query, cos, sin), _by_halves(key, cos, sin)),
    )


def _deepseek(tokens: int) -> tuple[Run, Run]:
    x, *angles = _random((1, 128, tokens, 64), *[(1, 1, tokens, 64)] * 2)
    return (
        lambda: cann.interleave_rope(x, *angles),
        lambda: _by_halves(x.unflatten(-1, (32, 2)).mT.flatten(-2), *angles),
    )


CASES = [
    Case("rotary_mul, half, 32 heads of 128", _half),
    Case("rotary_mul, interleave, 32 heads of 128", _interleave),
    Case("apply_rotary_pos_emb, 32 and 8 heads of 128", _query_and_key),
    Case("interleave_rope, 128 heads of 64", _deepseek, 1024),
]
