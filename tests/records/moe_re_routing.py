import itertools

import torch
from expecttest import Expect

from .base import BadCall, Call
from .moe import int32, stacked
from .twin import Twin


def reference(tokens, counts, *, per_token_scales=None, expert_token_num_type=1, idx_type=0, **_):
    arrivals, queues = itertools.count(), [[] for _ in range(counts.shape[1])]
    for from_one_rank in counts.tolist():
        for queue, count in zip(queues, from_one_rank, strict=True):
            queue += itertools.islice(arrivals, count)
    source, totals = [*itertools.chain(*queues)], map(len, queues)
    totals = totals if expert_token_num_type else itertools.accumulate(totals)
    return (
        stacked(tokens, source),
        torch.zeros(len(tokens)) if per_token_scales is None else stacked(per_token_scales, source),
        int32([*map(source.index, range(len(source)))] if idx_type else source),
        counts.new_tensor([*totals]),
    )


def edges():
    yield Call(torch.empty(0, 8), int32([[0, 0]]))
    yield Call(torch.randn(3, 8), int32([[0, 2], [1, 0]]), per_token_scales=torch.rand(3, 2))


def bad_calls():
    x, counts = torch.ones(3, 8), int32([[1, 2]])
    yield BadCall(
        Call(x[0], counts),
        Expect("""moe_re_routing: tokens has shape [8], but must have [tokens, hidden]"""),
    )
    yield BadCall(
        Call(x, counts[0]),
        Expect(
            """moe_re_routing: expert_token_num_per_rank has shape [2], but must have [ranks, experts]"""
        ),
    )
    yield BadCall(
        Call(x, counts[:0]),
        Expect(
            """moe_re_routing: expert_token_num_per_rank has shape [0, 2], but must not be empty"""
        ),
    )
    yield BadCall(
        Call(x, counts, per_token_scales=x[0]),
        Expect("""moe_re_routing: per_token_scales has shape [8], but must have [3]"""),
    )
    yield BadCall(
        Call(x, counts, per_token_scales=x.half()),
        Expect(
            """moe_re_routing: per_token_scales has dtype torch.float16, but must be torch.float32, torch.float8_e8m0fnu or torch.uint8"""
        ),
    )
    yield BadCall(
        Call(x, counts, expert_token_num_type=2),
        Expect("""moe_re_routing: expert_token_num_type is 2, but must be 0 or 1"""),
    )
    yield BadCall(
        Call(x, counts, idx_type=2), Expect("""moe_re_routing: idx_type is 2, but must be 0 or 1""")
    )
    yield BadCall(
        Call(x, counts, tokens_dtype=290),
        Expect("""moe_re_routing: tokens has dtype torch.float32, but must be torch.uint8"""),
    )
    yield BadCall(
        Call(x, counts, tokens_dtype=5),
        Expect("""moe_re_routing: tokens_dtype is 5, but must be None, 290, 296 or 297"""),
    )


def bad_values():
    yield BadCall(
        Call(torch.ones(3, 8), int32([[1, 3]])),
        Expect(
            """moe_re_routing: expert_token_num_per_rank is [1, 3], but must hold counts that add up to the number of tokens"""
        ),
    )
    yield BadCall(
        Call(torch.ones(3, 8), int32([[4, -1]])),
        Expect(
            """moe_re_routing: expert_token_num_per_rank[0, 1] is -1, but must not be negative"""
        ),
    )


RECORD = Twin(
    "moe_re_routing", reference, bad_calls, edges, make_bad_values=bad_values, lacks=["DTensor"]
)
