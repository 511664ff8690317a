import numpy as np
import torch
from expecttest import Expect

from .base import BadCall, Call
from .moe import int32
from .twin import Twin


def reference(rows, skip1, skip2, bias, scales, index, experts, mode=0, k=1):
    rows, index = rows.double().numpy().reshape(-1, rows.shape[-1]), index.tolist()
    k = k if scales is None else scales.shape[1]
    tokens = len(index) // k
    result = np.zeros((tokens, rows.shape[1]))
    for token, j in np.ndindex(tokens, k):
        row = index[token * k + j if mode in (2, 3) else j * tokens + token]
        if row != -1:
            term = rows[row] + (0 if bias is None else bias[experts[token, j]].double().numpy())
            result[token] += term * (1 if scales is None else scales[token, j].item())
    return torch.from_numpy(result) + sum(s.double() for s in (skip1, skip2) if s is not None)


def edges():
    unwritten = torch.randn(4, 8).index_fill(0, torch.tensor([0, 3]), torch.nan)
    index, experts = int32([2, -1, -1, 1]), int32([[0, 9], [9, 1]])
    yield Call(unwritten, None, None, torch.randn(2, 8), torch.rand(2, 2), index, experts, 2)
    yield Call(unwritten, None, torch.randn(2, 8), None, torch.rand(2, 2), index, None, 0)
    yield Call(torch.empty(0, 8), None, None, None, torch.ones(1, 2), int32([-1, -1]), None, 2)
    yield Call(torch.empty(0, 8), None, None, None, torch.ones(0, 2), int32([]), None, 2)


def changed(**changes):
    arguments = {
        "rows": torch.ones(4, 8),
        **dict.fromkeys(("skip1", "skip2", "bias")),
        "scales": torch.ones(2, 2),
        "index": int32([0, 1, 2, 3]),
        "experts": None,
        "mode": 2,
        "k": 1,
    }
    return Call(*(arguments | changes).values())


def bad_calls():
    yield BadCall(
        changed(mode=4),
        Expect("""moe_finalize_routing: drop_pad_mode is 4, but must be 0, 1, 2 or 3"""),
    )
    yield BadCall(
        changed(mode=3),
        Expect(
            """moe_finalize_routing: expanded_permuted_rows has shape [4, 8], but must have [experts, capacity, hidden]"""
        ),
    )
    yield BadCall(
        changed(index=torch.arange(4)),
        Expect(
            """moe_finalize_routing: expanded_src_to_dst_row has dtype torch.int64, but must be torch.int32"""
        ),
    )
    yield BadCall(
        changed(scales=torch.ones(3, 2)),
        Expect(
            """moe_finalize_routing: expanded_src_to_dst_row has 4 elements, but must have 2 for each of 3 tokens"""
        ),
    )
    yield BadCall(changed(k=4), Expect("""moe_finalize_routing: k is 4, but must be 2"""))
    yield BadCall(
        changed(scales=None, k=0),
        Expect("""moe_finalize_routing: k is 0, but must be at least 1"""),
    )
    yield BadCall(
        changed(scales=None, k=3),
        Expect(
            """moe_finalize_routing: expanded_src_to_dst_row has 4 elements, but must have 3 for each of 1 tokens"""
        ),
    )
    yield BadCall(
        changed(skip1=torch.ones(2, 8).half()),
        Expect(
            """moe_finalize_routing: skip1 has dtype torch.float16, but must be torch.float32"""
        ),
    )
    yield BadCall(
        changed(skip2=torch.ones(1, 8)),
        Expect("""moe_finalize_routing: skip2 has shape [1, 8], but must have [2, 8]"""),
    )
    yield BadCall(
        changed(bias=torch.ones(2, 8)),
        Expect("""moe_finalize_routing: export_for_source_row is None, but bias needs it"""),
    )
    yield BadCall(
        changed(experts=int32([0, 1])),
        Expect(
            """moe_finalize_routing: export_for_source_row has shape [2], but must have [2, 2]"""
        ),
    )


def bad_values():
    yield BadCall(
        changed(index=int32([0, 1, 4, 3])),
        Expect(
            """moe_finalize_routing: expanded_src_to_dst_row[2] is 4, but must be the index of a row, or -1 for one that was dropped"""
        ),
    )
    yield BadCall(
        changed(index=int32([0, -2, 2, 3])),
        Expect(
            """moe_finalize_routing: expanded_src_to_dst_row[1] is -2, but must be the index of a row, or -1 for one that was dropped"""
        ),
    )
    yield BadCall(
        changed(bias=torch.ones(2, 8), experts=int32([[0, 1], [2, 0]])),
        Expect(
            """moe_finalize_routing: export_for_source_row[1, 0] is 2, but must index a row of bias"""
        ),
    )


RECORD = Twin("moe_finalize_routing", reference, bad_calls, edges, make_bad_values=bad_values)
