import numpy as np
import torch
from expecttest import Expect

from .base import BadCall, Call
from .moe import int32
from .twin import Twin


def reference(permuted_tokens, sorted_indices, probs=None, *_):
    rows, index = permuted_tokens.double().numpy(), iter(sorted_indices.tolist())
    weights = [[1]] * len(sorted_indices) if probs is None else probs.tolist()
    result = np.zeros((len(weights), rows.shape[1]))
    for total, own in zip(result, weights, strict=True):
        for weight, row in zip(own, index, strict=False):
            if weight != 0 and row < len(rows):
                total += weight * rows[row]
    return torch.from_numpy(result)


def edges():
    yield Call(torch.randn(4, 8), int32([3, -1, -1, 0]), torch.tensor([[2.0, 0], [0, 3]]))
    yield Call(torch.empty(0, 8), int32([1, 0]), torch.ones(1, 2))
    yield Call(torch.randn(2, 8), int32([2, 0, 1]))


def bad_calls():
    x, index, probs = torch.ones(4, 8), int32([0, 1, 2, 3]), torch.ones(2, 2)
    yield BadCall(
        Call(x.char(), index),
        Expect(
            """moe_token_unpermute: permuted_tokens has dtype torch.int8, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        Call(x, index.long()),
        Expect(
            """moe_token_unpermute: sorted_indices has dtype torch.int64, but must be torch.int32"""
        ),
    )
    yield BadCall(
        Call(x, index.view(2, 2), probs),
        Expect(
            """moe_token_unpermute: sorted_indices has shape [2, 2], but must have [tokens * k]"""
        ),
    )
    yield BadCall(
        Call(x, index, probs.flatten()),
        Expect("""moe_token_unpermute: probs has shape [4], but must have [tokens, k]"""),
    )
    yield BadCall(
        Call(x, index, probs[:1]),
        Expect(
            """moe_token_unpermute: probs has shape [1, 2], but must have as many elements as sorted_indices, 4"""
        ),
    )
    yield BadCall(
        Call(x, index, probs, True),
        Expect("""moe_token_unpermute: padded_mode is True, but this twin implements only False"""),
        NotImplementedError,
    )


def bad_values():
    yield BadCall(
        Call(torch.ones(2, 8), int32([0, 2])),
        Expect(
            """moe_token_unpermute: sorted_indices[1] is 2, but must be the index of a row, or -1 where probs is 0"""
        ),
    )
    yield BadCall(
        Call(torch.ones(2, 8), int32([-1, 0]), torch.ones(1, 2)),
        Expect(
            """moe_token_unpermute: sorted_indices[0] is -1, but must be the index of a row, or -1 where probs is 0"""
        ),
    )


RECORD = Twin("moe_token_unpermute", reference, bad_calls, edges, make_bad_values=bad_values)
