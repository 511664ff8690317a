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
    yield BadCall(Call([x], [], group_type=-1), Expect(""""""))
    yield BadCall(by_rows(weight=[weight.half()]), Expect(""""""))
    yield BadCall(by_rows(weight=[weight.mT]), Expect(""""""))
    yield BadCall(by_rows(weight=[weight[0], weight[1], weight[2, :, :1]]), Expect(""""""))
    yield BadCall(by_rows(x=[x[None]]), Expect(""""""))
    yield BadCall(by_rows(x=[x, x]), Expect(""""""))
    yield BadCall(by_rows((2, 6)), Expect(""""""))
    yield BadCall(by_rows((2.0, 4.0, 6.0)), Expect(""""""))
    yield BadCall(by_rows(None), Expect(""""""))
    yield BadCall(by_rows([2, 2, 2]), Expect(""""""))
    yield BadCall(by_rows([2, 2, 2], group_list_type=1), Expect(""""""))
    yield BadCall(by_rows(group_list_type=2), Expect(""""""))
    yield BadCall(by_rows(group_list_type=3), Expect(""""""))
    yield BadCall(by_rows(group_type=None), Expect(""""""))
    yield BadCall(by_rows(group_type=-1), Expect(""""""))
    yield BadCall(by_rows(group_type=2), Expect(""""""))
    yield BadCall(by_rows(group_type=2, weight=[x]), Expect(""""""))
    yield BadCall(by_rows(split_item=4), Expect(""""""))
    yield BadCall(by_rows(bias=[torch.ones(2)]), Expect(""""""))
    yield BadCall(by_rows(output_dtype=torch.int8), Expect(""""""))
    yield BadCall(by_rows(split_item=0), Expect(""""""), NotImplementedError)
    yield BadCall(by_rows(activation_input=[x]), Expect(""""""), NotImplementedError)


def bad_values():
    yield BadCall(by_rows((2, 4, 6), group_list_type=1), Expect(""""""))
    yield BadCall(by_rows((3, 1, 2)), Expect(""""""))
    yield BadCall(by_rows((2, 4, 7)), Expect(""""""))
    yield BadCall(by_rows((4, -1, 3), group_list_type=1), Expect(""""""))
    yield BadCall(by_rows((2**63 - 1, 2**63 - 1, 4), group_list_type=1), Expect(""""""))
    yield BadCall(by_rows(((1, 2), (3, 4)), group_list_type=2), Expect(""""""))
    yield BadCall(by_rows(x=[*torch.ones(6, 4).split([1, 2, 3])]), Expect(""""""))


RECORD = Twin(
    "grouped_matmul", reference, bad_calls, make_bad_values=bad_values, lacks=("DTensor",)
)
