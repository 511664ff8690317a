import math

import torch
from expecttest import Expect

from .base import BadCall, Call
from .moe import best, int32, softmax
from .twin import Twin


def reference(x, finished=None, k=1):
    tokens, count = math.prod(x.shape[:-1]), x.shape[-1]
    weights, experts, row_idx = [], [], []
    for token, logits in enumerate(x.double().numpy().reshape(tokens, count)):
        scores = softmax(logits)
        chosen = best(scores, k)
        weights.append(scores[chosen].tolist())
        experts.append(
            [count] * k if finished is not None and finished.flatten()[token] else chosen
        )
        row_idx.append([j * tokens + token for j in range(k)])
    results = torch.tensor(weights, dtype=torch.float64), int32(experts), int32(row_idx)
    return [result.view(*x.shape[:-1], k) for result in results]


def edges():
    yield Call(torch.randn(2, 4), k=0)
    yield Call(torch.tensor([[-math.inf, 0, -math.inf, 0]]), k=3)


def bad_calls():
    x = torch.ones(2, 4)
    yield BadCall(
        Call(x.long()),
        Expect(
            """moe_gating_top_k_softmax: x has dtype torch.int64, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        Call(x[0]),
        Expect("""moe_gating_top_k_softmax: x has shape [4], but must have [tokens, experts]"""),
    )
    yield BadCall(
        Call(x[None, None]),
        Expect(
            """moe_gating_top_k_softmax: x has shape [1, 1, 2, 4], but must have [batch, tokens, experts]"""
        ),
    )
    yield BadCall(
        Call(x, x.bool()),
        Expect("""moe_gating_top_k_softmax: finished has shape [2, 4], but must have [2]"""),
    )
    yield BadCall(
        Call(x, x[:, 0]),
        Expect(
            """moe_gating_top_k_softmax: finished has dtype torch.float32, but must be torch.bool"""
        ),
    )
    yield BadCall(
        Call(x, k=5),
        Expect(
            """moe_gating_top_k_softmax: k is 5, but must be from 0 to 4, the number of experts"""
        ),
    )


RECORD = Twin("moe_gating_top_k_softmax", reference, bad_calls, edges, lacks=["DTensor"])
