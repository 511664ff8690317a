import numpy as np
import torch
from expecttest import Expect

from .base import BadCall, Call
from .moe import best, int32, softmax
from .twin import Twin


def choose(scores, k, k_group=1, group_count=1, group_select_mode=0, **_):
    groups = np.split(np.arange(len(scores)), group_count)
    merit = [sum(sorted(scores[group])[-1 - group_select_mode :]) for group in groups]
    return best(scores, k, [expert for kept in best(merit, k_group) for expert in groups[kept]])


def reference(x, k, *, bias=None, norm_type=0, routed_scaling_factor=1, eps=1e-20, **options):
    scores, weights = np.zeros(x.shape), np.zeros((len(x), k))
    experts = np.zeros((len(x), k), np.int32)
    for token, logits in enumerate(x.double().numpy()):
        row = scores[token] = 1 / (1 + np.exp(-logits)) if norm_type else softmax(logits)
        if "tid2eid" in options:
            experts[token] = options["tid2eid"][options["input_ids"][token]].tolist()
        else:
            experts[token] = choose(row if bias is None else row + bias.tolist(), k, **options)
        chosen = row[experts[token]]
        weights[token] = chosen * routed_scaling_factor / (chosen.sum() + eps if norm_type else 1)
    return [*map(torch.from_numpy, (weights, experts, scores))]


def result_dtypes(x, *_, **__):
    return x.dtype, torch.int32, torch.promote_types(x.dtype, torch.float32)


def edges():
    yield Call(torch.empty(0, 8), 2, group_count=2, group_select_mode=1)
    # The best expert is in the first group, and the best two are in the second.
    for mode in (0, 1):
        yield Call(torch.tensor([[3.0, -3, 2, 2]]), 2, group_count=2, group_select_mode=mode)
    # Ranked by scores that are all below 0, which a mask of zeros would outrank.
    yield Call(torch.randn(4, 16), 3, bias=torch.full((16,), -2.0), group_count=4, k_group=2)
    yield Call(torch.full((1, 4), -200.0), 2, norm_type=1, eps=1.0)


def bad_calls():
    x, ids = torch.ones(2, 8), int32([0, 1])
    yield BadCall(
        Call(x[None], 2),
        Expect("""moe_gating_top_k: x has shape [1, 2, 8], but must have [tokens, experts]"""),
    )
    yield BadCall(
        Call(x.bfloat16(), 2, bias=x[0]),
        Expect("""moe_gating_top_k: bias has dtype torch.float32, but must be torch.bfloat16"""),
    )
    yield BadCall(
        Call(x, 2, bias=x), Expect("""moe_gating_top_k: bias has shape [2, 8], but must have [8]""")
    )
    yield BadCall(
        Call(x, 0),
        Expect(
            """moe_gating_top_k: k is 0, but must be from 1 to 8, the number of experts in k_group groups"""
        ),
    )
    yield BadCall(
        Call(x, 3, group_count=4),
        Expect(
            """moe_gating_top_k: k is 3, but must be from 1 to 2, the number of experts in k_group groups"""
        ),
    )
    yield BadCall(
        Call(x, 2, group_count=3),
        Expect("""moe_gating_top_k: group_count is 3, but must divide the 8 experts"""),
    )
    yield BadCall(
        Call(x, 2, group_count=2, k_group=3),
        Expect("""moe_gating_top_k: k_group is 3, but must be from 1 to 2, which is group_count"""),
    )
    yield BadCall(
        Call(x, 2, group_select_mode=2),
        Expect("""moe_gating_top_k: group_select_mode is 2, but must be 0 or 1"""),
    )
    yield BadCall(
        Call(x, 1, group_count=8, group_select_mode=1),
        Expect(
            """moe_gating_top_k: group_select_mode is 1, but that needs 2 or more experts in a group"""
        ),
    )
    yield BadCall(
        Call(x, 2, input_ids=ids),
        Expect(
            """moe_gating_top_k: one of input_ids and tid2eid is None, but each needs the other"""
        ),
    )
    yield BadCall(
        Call(x, 3, input_ids=ids, tid2eid=ids[None]),
        Expect("""moe_gating_top_k: tid2eid has shape [1, 2], but must have [vocabulary, 3]"""),
    )
    yield BadCall(
        Call(x, 2, renorm=1),
        Expect("""moe_gating_top_k: renorm is 1, but this twin implements only 0"""),
        NotImplementedError,
    )
    yield BadCall(
        Call(x, 2, norm_type=2),
        Expect("""moe_gating_top_k: norm_type is 2, but this twin implements only 0 or 1"""),
        NotImplementedError,
    )


def bad_values():
    x, table = torch.ones(1, 8), int32([[0, 8]])
    yield BadCall(
        Call(x, 2, input_ids=int32([1]), tid2eid=table),
        Expect("""moe_gating_top_k: input_ids[0] is 1, but must index a row of tid2eid"""),
    )
    yield BadCall(
        Call(x, 2, input_ids=int32([0]), tid2eid=table),
        Expect("""moe_gating_top_k: tid2eid[input_ids][0, 1] is 8, but must index a column of x"""),
    )


RECORD = Twin(
    "moe_gating_top_k",
    reference,
    bad_calls,
    edges,
    result_dtypes=result_dtypes,
    make_bad_values=bad_values,
    lacks=["DTensor"],
)
