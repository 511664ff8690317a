"""Mixture of experts in bfloat16, summed in float32: Qwen3-30B-A3B, and DeepSeek-V3's gate."""

from functools import partial

import torch
from torch import Tensor

import torch_cann_ops as cann
from torch_cann_ops.samples.moe import choices, places

from ..peers import Run
from . import Case

HIDDEN, EXPERTS, K = 2048, 128, 8


def _random(*shape: int) -> Tensor:
    return torch.randn(shape).bfloat16()


def _sorted_by_expert(x: Tensor, experts: Tensor) -> tuple[Tensor, Tensor]:
    order = experts.flatten().argsort(stable=True)
    return x.index_select(0, order // K), order.argsort()


def _permute(tokens: int) -> tuple[Run, Run]:
    args = _random(tokens, HIDDEN), choices(tokens, EXPERTS, K)
    return lambda: cann.moe_token_permute(*args), lambda: _sorted_by_expert(*args)


def _init_routing(quant_mode: int, tokens: int) -> tuple[Run, Run]:
    x, experts = _random(tokens, HIDDEN), choices(tokens, EXPERTS, K)
    options = {"expert_num": EXPERTS, "expert_tokens_num_type": 1, "quant_mode": quant_mode}

    def spelling() -> tuple[Tensor, ...]:
        rows = x
        if quant_mode == 1:
            scale = x.abs().amax(1, keepdim=True).float() / 127
            rows = (x / scale).round().clamp(-128, 127).to(torch.int8)
        return *_sorted_by_expert(rows, experts), experts.flatten().bincount(minlength=EXPERTS)

    return lambda: torch.ops.cann.moe_init_routing_v2(x, experts, **options)[:3], spelling


def _combine(finalize: bool, tokens: int) -> tuple[Run, Run]:
    rows, index, weights = _random(tokens * K, HIDDEN), places(tokens * K), _random(tokens, K)

    def twin() -> Tensor:
        if finalize:
            return cann.moe_finalize_routing(rows, None, None, None, weights, index, None, 2)
        return cann.moe_token_unpermute(rows, index, weights)

    def spelling() -> Tensor:
        terms = rows.index_select(0, index).view(tokens, K, HIDDEN).float()
        return (terms * weights.float()[..., None]).sum(1).bfloat16()

    return twin, spelling


def _softmax_gate(tokens: int) -> tuple[Run, Run]:
    x = torch.randn(tokens, EXPERTS)
    return lambda: cann.moe_gating_top_k_softmax(x, k=K)[:2], lambda: tuple(x.softmax(-1).topk(K))


def _grouped_gate(tokens: int) -> tuple[Run, Run]:
    x, bias = torch.randn(tokens, 256), torch.randn(256) / 10

    def twin() -> tuple[Tensor, Tensor]:
        return cann.moe_gating_top_k(
            x, K, bias=bias, k_group=4, group_count=8, group_select_mode=1, norm_type=1
        )[:2]

    def spelling() -> tuple[Tensor, Tensor]:
        scores = x.sigmoid()
        groups = (scores + bias).view(tokens, 8, -1)
        best = groups.topk(2).values.sum(-1).topk(4).indices
        left_out = torch.ones(tokens, 8, dtype=torch.bool).scatter_(1, best, False)
        experts = groups.masked_fill(left_out[..., None], -torch.inf).flatten(1).topk(K).indices
        weights = scores.gather(1, experts)
        return weights / (weights.sum(1, keepdim=True) + 1e-20), experts

    return twin, spelling


def _re_routing(tokens: int) -> tuple[Run, Run]:
    x = _random(tokens, HIDDEN)
    counts = torch.randint(EXPERTS, (tokens,)).bincount(minlength=EXPERTS).view(8, -1)

    def spelling() -> tuple[Tensor, Tensor]:
        experts = torch.arange(counts.shape[1]).repeat(8).repeat_interleave(counts.flatten())
        order = experts.argsort(stable=True)
        return x.index_select(0, order), order

    return lambda: cann.moe_re_routing(x, counts)[::2], spelling


CASES = [
    Case("moe_token_permute, top 8, 2048 wide", _permute),
    Case("moe_token_unpermute, top 8, 2048 wide", partial(_combine, False)),
    Case("moe_init_routing_v2, top 8, 2048 wide", partial(_init_routing, -1)),
    Case("moe_init_routing_v2, to int8, top 8, 2048 wide", partial(_init_routing, 1)),
    Case("moe_finalize_routing, top 8, 2048 wide", partial(_combine, True)),
    Case("moe_gating_top_k_softmax, 8 of 128", _softmax_gate),
    Case("moe_gating_top_k, 8 of 256 in 8 groups", _grouped_gate),
    Case("moe_re_routing, 8 ranks, 2048 wide", _re_routing, 16384),
]
