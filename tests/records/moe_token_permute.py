import torch
from expecttest import Expect

from .base import BadCall, Call
from .moe import int32, stacked
from .twin import Twin


def reference(tokens, indices, num_out_tokens=None):
    chosen = (indices if indices.dim() == 2 else indices[:, None]).tolist()
    pairs = [(e, token, j) for token, experts in enumerate(chosen) for j, e in enumerate(experts)]
    in_order = sorted(pairs)
    place = {pair: row for row, pair in enumerate(in_order)}
    kept = in_order[:num_out_tokens] if num_out_tokens else in_order
    return stacked(tokens, [token for _, token, _ in kept]), int32([place[p] for p in pairs])


def bad_calls():
    x, indices = torch.ones(3, 8), int32([[0, 1]] * 3)
    yield BadCall(
        Call(x[None], indices),
        Expect("""moe_token_permute: tokens has shape [1, 3, 8], but must have [tokens, hidden]"""),
    )
    yield BadCall(
        Call(x, indices.float()),
        Expect(
            """moe_token_permute: indices has dtype torch.float32, but must be torch.int64 or torch.int32"""
        ),
    )
    yield BadCall(
        Call(x, indices.T),
        Expect("""moe_token_permute: indices has shape [2, 3], but must have [3, k]"""),
    )
    yield BadCall(
        Call(x, indices.flatten()),
        Expect("""moe_token_permute: indices has shape [6], but must have [3]"""),
    )
    yield BadCall(
        Call(x, indices, -7),
        Expect(
            """moe_token_permute: num_out_tokens is -7, but there are only 6 rows to leave out"""
        ),
    )
    yield BadCall(
        Call(x, indices, None, True),
        Expect("""moe_token_permute: padded_mode is True, but this twin implements only False"""),
        NotImplementedError,
    )


RECORD = Twin("moe_token_permute", reference, bad_calls, lacks=["DTensor"])
