import numpy as np
import torch
from expecttest import Expect

from .base import BadCall, Call
from .twin import Twin


def spans(group_list, group_list_type):
    """Each listed group's number, and the positions that it has."""
    start = 0
    for group, entry in enumerate(np.asarray(group_list).tolist()):
        if group_list_type == 2:
            group, entry = entry
        end = start + entry if group_list_type else entry
        yield group, slice(start, end)
        start = end


def reference(x, weight, *, bias=None, group_list=None, group_list_type=0, **options):
    """In float64, unrounded."""

    def each_group(tensors):
        arrays = [tensor.double().numpy() for tensor in tensors]
        return arrays[0] if weight[0].dim() == 3 else arrays

    xs, weights = [rows.double().numpy() for rows in x], each_group(weight)
    biases = each_group(bias) if bias else [0] * len(weights)
    joined = options.get("split_item", 0) >= 2
    if options.get("group_type") == 2:
        whole = np.concatenate(weights)
        ys = [xs[0][:, span] @ whole[span] for _, span in spans(group_list, group_list_type)]
        return [*map(torch.from_numpy, [np.stack(ys)] if joined else ys)]
    if len(xs) == 1 and group_list is not None:
        groups = [(group, xs[0][span]) for group, span in spans(group_list, group_list_type)]
    else:
        groups = enumerate(xs)
    ys = [rows @ weights[group] + biases[group] for group, rows in groups]
    if joined:
        y = np.concatenate(ys)
        ys = [np.pad(y, [(0, sum(map(len, xs)) - len(y)), (0, 0)])]
    return [*map(torch.from_numpy, ys)]


def by_rows(group_list=(2, 4, 6), x=None, weight=None, **options):
    return Call(
        x or [torch.ones(6, 4)],
        weight or [torch.ones(3, 4, 2)],
        **{"split_item": 2, "group_type": 0, **options},
        group_list=torch.tensor(group_list) if isinstance(group_list, tuple) else group_list,
    )


def bad_calls():
    x, weight = torch.ones(6, 4), torch.ones(3, 4, 2)
    yield BadCall(
        Call([x], [], group_type=-1),
        Expect("""grouped_matmul: weight is an empty list, but needs a tensor"""),
    )
    yield BadCall(
        by_rows(weight=[weight.half()]),
        Expect("""grouped_matmul: weight[0] has dtype torch.float16, but must be torch.float32"""),
    )
    yield BadCall(
        by_rows(weight=[weight.mT]),
        Expect(
            """grouped_matmul: weight[0] has shape [3, 2, 4], but must have [3, 4, 4], to suit x[0] of shape [6, 4]"""
        ),
    )
    yield BadCall(
        by_rows(weight=[weight[0], weight[1], weight[2, :, :1]]),
        Expect(
            """grouped_matmul: weight[2] has shape [4, 1], but must have [4, 2], to suit x[0] of shape [6, 4] and weight[0]"""
        ),
    )
    yield BadCall(
        by_rows(x=[x[None]]),
        Expect("""grouped_matmul: x[0] has shape [1, 6, 4], but must be [M, K]"""),
    )
    yield BadCall(
        by_rows(x=[x, x]),
        Expect("""grouped_matmul: x has 2 tensors, but must have one for each of 3 weights"""),
    )
    yield BadCall(
        by_rows((2, 6)),
        Expect(
            """grouped_matmul: group_list has shape [2], but must have [3], an entry for each group of weight"""
        ),
    )
    yield BadCall(
        by_rows((2.0, 4.0, 6.0)),
        Expect(
            """grouped_matmul: group_list has dtype torch.float32, but must be torch.int64 or torch.int32"""
        ),
    )
    yield BadCall(
        by_rows(None), Expect("""grouped_matmul: group_list is None, but group_type 0 needs it""")
    )
    yield BadCall(
        by_rows([2, 2, 2]),
        Expect(
            """grouped_matmul: group_list is [2, 2, 2], but must have the ends of 3 groups, which rise to row 6"""
        ),
    )
    yield BadCall(
        by_rows([2, 2, 2], group_list_type=1),
        Expect(
            """grouped_matmul: group_list_type is 1, but a group_list that is a list always holds cumulative ends"""
        ),
    )
    yield BadCall(
        by_rows(group_list_type=2),
        Expect(
            """grouped_matmul: group_list has shape [3], but must have [3, 2], as group_list_type is 2"""
        ),
    )
    yield BadCall(
        by_rows(group_list_type=3),
        Expect(
            """grouped_matmul: group_list_type is 3, but must be 0 (cumulative ends), 1 (counts) or 2 (pairs of a group and its count)"""
        ),
    )
    yield BadCall(
        by_rows(group_type=None),
        Expect(
            """grouped_matmul: group_type is None, but must be -1 (a group for each x), 0 (groups of rows) or 2 (groups along K)"""
        ),
    )
    yield BadCall(
        by_rows(group_type=-1),
        Expect(
            """grouped_matmul: group_type is -1, which needs split_item 0 or 1, and no group_list"""
        ),
    )
    yield BadCall(
        by_rows(group_type=2),
        Expect(
            """grouped_matmul: group_type is 2, which needs one x, and one 2-d weight for each result"""
        ),
    )
    yield BadCall(
        by_rows(group_type=2, weight=[x]),
        Expect(
            """grouped_matmul: x[0] has shape [6, 4], but must have [6, 6], a column for each row of weight"""
        ),
    )
    yield BadCall(
        by_rows(split_item=4),
        Expect(
            """grouped_matmul: split_item is 4, but must be 0 or 1 (a result for each group), or 2 or 3 (one result)"""
        ),
    )
    yield BadCall(
        by_rows(bias=[torch.ones(2)]),
        Expect(
            """grouped_matmul: bias[0] has shape [2], but must have [3, 2], an entry for each column of weight"""
        ),
    )
    yield BadCall(
        by_rows(output_dtype=torch.int8),
        Expect(
            """grouped_matmul: output_dtype is torch.int8, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64 here"""
        ),
    )
    yield BadCall(
        by_rows(split_item=0),
        Expect(
            """grouped_matmul: split_item is 0 or 1, but with one x and a tensor for group_list this twin implements only 2 and 3"""
        ),
        NotImplementedError,
    )
    yield BadCall(
        by_rows(activation_input=[x]),
        Expect(
            """grouped_matmul: activation_input is a list of tensors, but this twin implements only None"""
        ),
        NotImplementedError,
    )


def bad_values():
    yield BadCall(
        by_rows((2, 4, 6), group_list_type=1),
        Expect(
            """grouped_matmul: group_list is [2, 4, 6], but must have counts that add up to at most the length of x, 6. If these are cumulative ends, pass group_list_type=0"""
        ),
    )
    yield BadCall(
        by_rows((3, 1, 2)),
        Expect(
            """grouped_matmul: group_list is [3, 1, 2], but must rise from 0, as it holds cumulative ends. If these are counts, pass group_list_type=1"""
        ),
    )
    yield BadCall(
        by_rows((2, 4, 7)),
        Expect("""grouped_matmul: group_list[2] is 7, but must not pass the end of x, at 6"""),
    )
    yield BadCall(
        by_rows((4, -1, 3), group_list_type=1),
        Expect("""grouped_matmul: group_list[1] is -1, but must not be negative"""),
    )
    yield BadCall(
        by_rows((2**63 - 1, 2**63 - 1, 4), group_list_type=1),
        Expect(
            """grouped_matmul: group_list is [9223372036854775807, 9223372036854775807, 4], but must have counts that add up to at most the length of x, 6. If these are cumulative ends, pass group_list_type=0"""
        ),
    )
    yield BadCall(
        by_rows(((1, 2), (3, 4)), group_list_type=2),
        Expect(
            """grouped_matmul: group_list is [1, 2, 3, 4], but must name groups below 3, in rising order"""
        ),
    )
    yield BadCall(
        by_rows(x=[*torch.ones(6, 4).split([1, 2, 3])]),
        Expect(
            """grouped_matmul: group_list is [2, 4, 6], but must give the sizes of the tensors, [1, 2, 3]"""
        ),
    )


RECORD = Twin(
    "grouped_matmul", reference, bad_calls, make_bad_values=bad_values, lacks=("DTensor",)
)
