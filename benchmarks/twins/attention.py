"""Attention, in bfloat16 and computed in float32, beside ``scaled_dot_product_attention``."""

import functools
import itertools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_cann_ops as cann
from torch_cann_ops.samples.attention import triangle

from ..peers import Run
from . import Case

_HEADS, _KEY_HEADS, _SIZE, _BLOCK = 16, 4, 128, 128
_SCALE = _SIZE**-0.5
_MODEL = f"{_HEADS} and {_KEY_HEADS} heads of {_SIZE}"


def _operands(*rows: int) -> list[Tensor]:
    return [torch.randn(*rows, n, _SIZE).bfloat16() for n in (_HEADS, _KEY_HEADS, _KEY_HEADS)]


def _sdpa(*bsnd: Tensor, scale: float = _SCALE, **options: Any) -> Tensor:
    operands = (x.float().transpose(1, 2) for x in bsnd)
    out = F.scaled_dot_product_attention(*operands, scale=scale, enable_gqa=True, **options)
    return out.transpose(1, 2).bfloat16()


def _train(*operands: Tensor, layout: str = "BSND", **options: Any) -> tuple[Any, ...]:
    causal = {"atten_mask": triangle(), "sparse_mode": 3}
    return cann.fusion_attention(*operands, _HEADS, layout, scale=_SCALE, **causal, **options)


def _causal(tokens: int) -> tuple[Run, Run]:
    x = _operands(1, tokens)
    return lambda: _train(*x)[0], lambda: _sdpa(*x, is_causal=True)


def _with_backward(tokens: int) -> tuple[Run, Run]:
    x = [operand.requires_grad_() for operand in _operands(1, tokens)]
    grad = torch.randn_like(x[0])
    return (
        lambda: torch.autograd.grad(_train(*x)[0], x, grad),
        lambda: torch.autograd.grad(_sdpa(*x, is_causal=True), x, grad),
    )


def _packed(tokens: int) -> tuple[Run, Run]:
    x, lengths = _operands(tokens), [100, 400] * (tokens // 500)
    totals = [*itertools.accumulate(lengths)]
    ends = {"actual_seq_qlen": totals, "actual_seq_kvlen": totals}

    def spelling() -> Tensor:
        sequences = zip(*(operand[None].split(lengths, 1) for operand in x), strict=True)
        return torch.cat([_sdpa(*sequence, is_causal=True)[0] for sequence in sequences])

    return lambda: _train(*x, layout="TND", **ends)[0], spelling


def _backward(tokens: int) -> tuple[Run, Run]:
    x = _operands(1, tokens)
    out, largest, total, *_ = _train(*x)
    saved = {"softmax_max": largest, "softmax_sum": total, "attention_in": out}
    options = {"scale_value": _SCALE, "atten_mask": triangle(), "sparse_mode": 3, **saved}
    leaves = [operand.detach().requires_grad_() for operand in x]
    result, grad = _sdpa(*leaves, is_causal=True), torch.randn_like(out)
    return (
        lambda: cann.fusion_attention_grad(*x, grad, _HEADS, "BSND", **options)[:3],
        lambda: torch.autograd.grad(result, leaves, grad, retain_graph=True),
    )


_infer = functools.partial(
    cann.fused_infer_attention_score,
    num_heads=_HEADS,
    num_key_value_heads=_KEY_HEADS,
    scale=_SCALE,
    input_layout="BSND",
)


def _prefill(tokens: int) -> tuple[Run, Run]:
    x, causal = _operands(1, tokens), {"atten_mask": triangle(), "sparse_mode": 3}
    return lambda: _infer(*x, **causal)[0], lambda: _sdpa(*x, is_causal=True)


def _window(tokens: int) -> tuple[Run, Run]:
    x, shown = _operands(1, tokens), torch.ones(tokens, tokens, dtype=torch.bool).tril().triu(-128)
    window = {"atten_mask": triangle(), "sparse_mode": 4, "pre_tokens": 128, "next_tokens": 0}
    return lambda: _infer(*x, **window)[0], lambda: _sdpa(*x, attn_mask=shown)


def _pages(sequences: int, tokens: int) -> Tensor:
    return torch.randperm(sequences * -(-tokens // _BLOCK)).view(sequences, -1).int()


def _decode(tokens: int) -> tuple[Run, Run]:
    table = _pages(16, tokens)
    query, caches = _operands(16, 1)[0], _operands(table.numel(), _BLOCK)[1:]
    pages = {"block_table": table, "block_size": _BLOCK, "actual_seq_lengths_kv": [tokens] * 16}
    return (
        lambda: _infer(query, *(cache.flatten(2) for cache in caches), **pages)[0],
        lambda: _sdpa(query, *(cache[table].flatten(1, 2)[:, :tokens] for cache in caches)),
    )


def _latent_decode(tokens: int) -> tuple[Run, Run]:
    table, scale = _pages(8, tokens), 576**-0.5
    query, query_rope = (torch.randn(8, 128, size).bfloat16() for size in (512, 64))
    latent, rope = (torch.randn(table.numel(), _BLOCK, size).bfloat16() for size in (512, 64))
    options = {
        **{"query_rope": query_rope, "key_rope": rope, "block_table": table, "block_size": _BLOCK},
        **{"actual_seq_qlen": [*range(1, 9)], "actual_seq_kvlen": [tokens] * 8},
        **{"num_query_heads": 128, "num_key_value_heads": 1, "softmax_scale": scale},
    }

    def spelling() -> Tensor:
        value, key_rope = (x[table].flatten(1, 2)[:, :tokens].float() for x in (latent, rope))
        scores = query.float() @ value.mT + query_rope.float() @ key_rope.mT
        return ((scores * scale).softmax(-1) @ value).bfloat16()

    twin = functools.partial(cann.fused_infer_attention_score_v2, input_layout="TND", **options)
    return lambda: twin(query, latent, latent)[0], spelling


CASES = [
    Case(f"fusion_attention, causal, {_MODEL}", _causal),
    Case(f"fusion_attention and its backward pass, causal, {_MODEL}", _with_backward),
    Case(f"fusion_attention, packed sequences of 100 and 400, {_MODEL}", _packed, 5000),
    Case(f"fusion_attention_grad, causal, {_MODEL}", _backward),
    Case(f"fused_infer_attention_score, causal prefill, {_MODEL}", _prefill),
    Case(f"fused_infer_attention_score, window of 128, {_MODEL}", _window, 2560),
    Case(f"fused_infer_attention_score, paged decoding of 16 sequences, {_MODEL}", _decode, 4096),
    Case("fused_infer_attention_score_v2, MLA decoding of 8 sequences", _latent_decode, 4096),
]
