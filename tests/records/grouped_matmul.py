import functools

import numpy as np
import torch
from expecttest import Expect

from torch_cann_ops.samples.products import fp4, fp8, int8, mx_scales, scales

from . import products
from .base import BadCall, Call
from .products import array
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


ACTIVATIONS = {
    0: lambda y: y,
    1: lambda y: y.clip(min=0),
    2: lambda y: y * (1 + np.tanh((2 / np.pi) ** 0.5 * (y + 0.044715 * y**3))) / 2,
    4: lambda y: y / (1 + np.exp(-1.702 * y)),
    5: lambda y: y / (1 + np.exp(-y)),
}


def one_group(x, weight, dtype, rounding, tokens, bias, scale, antiquant_scale, antiquant_offset):
    scale, depth = antiquant_scale if scale is None else scale, len(weight)
    if scale is not None and scale.dtype == np.uint8:
        if tokens is not None:
            x = x * products.mx_scales(tokens.swapaxes(0, 1), depth).T
        return products.finish(x @ (weight * products.mx_scales(scale, depth)), dtype, bias)
    if antiquant_scale is not None:
        offset = np.zeros_like(scale) if antiquant_offset is None else antiquant_offset
        scale, offset = (np.atleast_2d(table) for table in (scale, offset))
        scale, offset = (table.repeat(depth // len(table), 0) for table in (scale, offset))
        weight = (weight + offset).astype(np.float16 if rounding == torch.float16 else np.float64)
        weight = array(torch.from_numpy(weight * scale).to(rounding))
        return products.finish(x @ weight, dtype, bias)
    if np.ndim(scale) == 2:
        x = x * products.spread(tokens, x.shape, 1, 128)
        weight = weight * products.spread(scale, weight.shape, 128, 128)
        return products.finish(x @ weight, dtype, bias)
    tokens = None if tokens is None else np.reshape(tokens, (-1, 1))
    return products.finish(x @ weight, dtype, bias, scale, tokens)


def reference(x, weight, *, group_list=None, group_list_type=0, **options):
    """In float64, unrounded, unless the result is an integer."""
    dtype, joined = result_dtype(x, **options), options.get("split_item", 0) >= 2
    xs = [products.values(rows, options.get("x_dtype")) for rows in x]
    weights = [products.values(matrix, options.get("weight_dtype")) for matrix in weight]
    names = ("bias", "scale", "antiquant_scale", "antiquant_offset", "per_token_scale")
    *tables, tokens = ([*map(array, options.get(name, ()))] for name in names)

    def along_k(group, span):
        scale, token = (table[0] if table else None for table in (tables[1], tokens))
        if scale is not None and scale.dtype == np.uint8:
            first = span.start // 64 + group
            scale, token = scale[first:], token[:, first:]
        else:
            scale, token = (None if table is None else table[group] for table in (scale, token))
        pair = xs[0][:, span], np.concatenate(weights)[span]
        return one_group(*pair, dtype, None, token, None, scale, None, None)

    def along_m(group, rows, span):
        matrix, *others = (
            (table[0] if weight[0].dim() == 3 else table)[group] if table else None
            for table in (weights, *tables)
        )
        token = tokens[0][span if len(tokens[0]) == len(xs[0]) else group] if tokens else None
        return one_group(rows, matrix, dtype, x[0].dtype, token, *others)

    if options.get("group_type") == 2:
        ys = [along_k(*group) for group in spans(group_list, group_list_type)]
        return [*map(torch.from_numpy, [np.stack(ys)] if joined else ys)]
    if len(xs) == 1 and group_list is not None:
        ys = [along_m(g, xs[0][span], span) for g, span in spans(group_list, group_list_type)]
    else:
        ys = [along_m(group, rows, None) for group, rows in enumerate(xs)]
    ys = [*map(ACTIVATIONS[options.get("act_type", 0)], ys)]
    if joined:
        y = np.concatenate(ys)
        ys = [np.pad(y, [(0, sum(map(len, xs)) - len(y)), (0, 0)])]
    return [*map(torch.from_numpy, ys)]


def result_dtype(x, output_dtype=None, **_):
    return output_dtype or x[0].dtype


def result_dtypes(x, weight, **options):
    return [result_dtype(x, **options)] * (1 if options.get("split_item", 0) >= 2 else len(weight))


def by_rows(group_list=(2, 4, 6), x=None, weight=None, **options):
    return Call(
        x or [torch.ones(6, 4)],
        weight or [torch.ones(3, 4, 2)],
        **{"split_item": 2, "group_type": 0, **options},
        group_list=torch.tensor(group_list) if isinstance(group_list, tuple) else group_list,
    )


def edges():
    single = {"output_dtype": torch.float32}
    x, weight = [int8(6, 8)], [int8(3, 8, 2)]
    for act_type in (1, 2, 4):
        yield by_rows((1, 3, 5), x, weight, scale=[scales(3, 2) / 100], act_type=act_type, **single)
    yield by_rows((1, 3, 5), x, weight, scale=[scales(3, 1)], bias=[torch.randn(3, 2)], **single)
    yield Call([int8(2, 3, 8)] * 3, [*weight[0]], scale=[*scales(3, 2)], group_type=-1, **single)
    large = [torch.randint(100, 128, shape).char() for shape in ((6, 5000), (3, 5000, 2))]
    yield by_rows(x=large[:1], weight=large[1:], output_dtype=torch.int32)
    yield by_rows(
        x=[torch.randn(6, 8).half()], weight=weight, antiquant_scale=[scales(3, 2, 2)], **single
    )
    antiquant = {
        "antiquant_scale": [scales(3, 2).half()],
        "antiquant_offset": [torch.randn(3, 2).half()],
    }
    yield by_rows(x=[torch.randn(6, 8).half()], weight=weight, **antiquant, **single)
    mx_fp4 = {"antiquant_scale": [*mx_scales(3, 1, 2)], "weight_dtype": 296}
    yield by_rows(x=[torch.randn(6, 64).bfloat16()], weight=[*fp4(3, 2, 32).mT], **mx_fp4)
    by_column = {"scale": [scales(3, 2)], "per_token_scale": [scales(3, 4)], **single}
    yield by_rows(x=[fp8(6, 4).T], weight=[fp8(6, 2)], group_type=2, **by_column)
    # What no group has is never read.
    padded = torch.randn(6, 4).index_fill(0, torch.tensor([5]), torch.nan)
    yield by_rows((2, 2, 5), [padded], bias=[torch.randn(3, 2)])
    yield by_rows((2, 2, 5), [padded.T], [padded], group_type=2)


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
            """grouped_matmul: weight[0] holds values of shape [3, 2, 4], but must have a row for each column of x[0], which is [6, 4]"""
        ),
    )
    yield BadCall(
        by_rows(weight=[weight[0], weight[1], weight[2, :, :1]]),
        Expect(
            """grouped_matmul: weight[2] holds values of shape [4, 1], but must have 2 columns, as weight[0] does"""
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
            """grouped_matmul: weight[0] holds values of shape [6, 4], but must have a row for each column of x[0], which is [6, 4]"""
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
            """grouped_matmul: bias[0] has shape [2], but must have [3, 2], to suit the weight"""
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
    yield BadCall(
        by_rows(scale=[scales(3, 2)]),
        Expect(
            """grouped_matmul: scale is given, but an x of torch.float32 and a weight of torch.float32 take none"""
        ),
    )
    yield BadCall(
        by_rows(weight=[weight.char()]),
        Expect(
            """grouped_matmul: antiquant_scale is None, but int8 needs it to give torch.float32"""
        ),
    )
    w8a8 = functools.partial(
        by_rows, x=[x.char()], weight=[weight.char()], output_dtype=torch.float16
    )
    yield BadCall(
        w8a8(), Expect("""grouped_matmul: scale is None, but int8 needs it to give torch.float16""")
    )
    yield BadCall(
        w8a8(scale=[scales(3, 2).half()]),
        Expect(
            """grouped_matmul: scale has dtype torch.float16, but must be torch.float32, torch.bfloat16, torch.float64, torch.int64, torch.uint64 or torch.float8_e8m0fnu"""
        ),
    )
    yield BadCall(
        w8a8(scale=[scales(2)]),
        Expect(
            """grouped_matmul: scale[0] has shape [2], but must have [3, 2], [3, 1] or [3], to suit the weight"""
        ),
    )
    yield BadCall(
        w8a8(scale=[*scales(3, 2)]),
        Expect("""grouped_matmul: scale has 3 tensors, but must have as many as weight, 1"""),
    )
    yield BadCall(
        w8a8(scale=[scales(3, 2)], per_token_scale=[scales(5)]),
        Expect(
            """grouped_matmul: per_token_scale[0] has shape [5], but must have [6], [3] or [3, 1], to suit x and scale"""
        ),
    )
    yield BadCall(
        w8a8(per_token_scale=[scales(6)], output_dtype=torch.int32),
        Expect(
            """grouped_matmul: per_token_scale needs a float output_dtype, but that is torch.int32"""
        ),
    )
    yield BadCall(
        w8a8(weight=[weight.int()]),
        Expect("""grouped_matmul: weight[0] holds 4-bit codes in int32, which this twin lacks"""),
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
    "grouped_matmul", reference, bad_calls, edges, result_dtypes, bad_values, lacks=("DTensor",)
)
