import itertools
from types import SimpleNamespace

import numpy as np
import torch
from expecttest import Expect

from torch_cann_ops.registry import OPS
from torch_cann_ops.samples.attention import random_mask, triangle
from torch_cann_ops.samples.fusion_attention import attention_call, gradient_call

from .attention import array, head, shown, softmax, spans
from .base import BadCall, Call
from .twin import Twin


def each_head(a):
    """For each head of each sequence: its part of a tensor, and the keys that it sees."""
    layout, heads = a.input_layout, a.head_num
    dims, key_dims = (dict(zip(layout, x.shape, strict=True)) for x in (a.query, a.key))
    group = dims["H"] // key_dims["H"] if "H" in dims else dims["N"] // key_dims["N"]
    if layout == "TND":
        ends = [np.maximum.accumulate(ends) for ends in (a.actual_seq_qlen, a.actual_seq_kvlen)]
        sequences = [(0, *pair) for pair in zip(*map(spans, ends), strict=True)]
    else:
        sequences = [(b, slice(0, dims["S"]), slice(0, key_dims["S"])) for b in range(dims["B"])]

    def view(b, rows, columns, n):
        queries, keys = rows.stop - rows.start, columns.stop - columns.start
        mode = 1 if a.atten_mask is None else a.sparse_mode
        visible = shown(mode, a.pre_tockens, a.next_tockens, queries, keys)
        if a.atten_mask is not None and mode < 2:
            mask = np.broadcast_to(
                a.atten_mask, (dims.get("B", 1), heads, *a.atten_mask.shape[-2:])
            )
            visible &= mask[b, n, :queries, :keys] == 0

        def statistic(x):
            if layout != "TND":
                return x[b, n]
            return x[rows, n] if a.softmax_layout else x[rows].reshape(heads, queries, 8)[n]

        return SimpleNamespace(
            of_query=lambda x: head(x, layout, heads, b, n)[rows],
            of_key=lambda x: head(x, layout, heads // group, b, n // group)[columns],
            statistic=statistic,
            visible=visible,
            index=n,
        )

    return [view(*sequence, n) for sequence, n in itertools.product(sequences, range(heads))]


def reference(*args, **kwargs):
    a = SimpleNamespace(**OPS["fusion_attention"].bind(args, kwargs))
    q, k, v = map(array, (a.query, a.key, a.value))
    out = np.zeros((*q.shape[:-1], q.shape[-1] * v.shape[-1] // k.shape[-1]))
    dims = dict(zip(a.input_layout, q.shape, strict=True))
    rows = q.shape[:2] if "T" in dims else (dims["B"], a.head_num, dims["S"])
    softmax_max, softmax_sum = np.zeros((2, *rows, 8))
    for h in each_head(a):
        sink = None if a.sink is None else a.sink[h.index].item()
        weights, largest, total = softmax(a.scale * h.of_query(q) @ h.of_key(k).T, h.visible, sink)
        h.of_query(out)[:] = weights @ h.of_key(v)
        h.statistic(softmax_max)[:], h.statistic(softmax_sum)[:] = largest[:, None], total[:, None]
    return [*map(torch.from_numpy, (out, softmax_max, softmax_sum, np.zeros(0)))]


def grad_reference(*args, **kwargs):
    a = SimpleNamespace(**OPS["fusion_attention_grad"].bind(args, kwargs))
    q, k, v, dy, out = map(array, (a.query, a.key, a.value, a.dy, a.attention_in))
    dq, dk, dv = (np.zeros(x.shape) for x in (q, k, v))
    dsink = np.zeros(0 if a.sink is None else a.head_num)
    for h in each_head(a):
        largest, total = (h.statistic(array(x))[:, :1] for x in (a.softmax_max, a.softmax_sum))
        scores = a.scale_value * h.of_query(q) @ h.of_key(k).T
        weights = np.exp(scores - largest) / total * h.visible
        along_result = (h.of_query(dy) * h.of_query(out)).sum(1, keepdims=True)
        dscores = weights * (h.of_query(dy) @ h.of_key(v).T - along_result) * a.scale_value
        h.of_query(dq)[:] = dscores @ h.of_key(k)
        h.of_key(dk)[:] += dscores.T @ h.of_query(q)
        h.of_key(dv)[:] += weights.T @ h.of_query(dy)
        if a.sink is not None:
            dsink[h.index] -= (
                np.exp(a.sink[h.index].item() - largest) / total * along_result
            ).sum()
    return [*map(torch.from_numpy, (dq, dk, dv, dsink))]


def edges():
    """Calls whose results a card leaves open, or that take several tiles."""
    call, hidden = attention_call, torch.rand(1, 4, 5, 9) < 0.8
    yield call("BSND", atten_mask=hidden)
    yield call("BSND", atten_mask=hidden, sink=torch.tensor([-torch.inf, 0, 3, -3]))
    yield call("BNSD", atten_mask=random_mask(5, 9), pre_tockens=1, next_tockens=2)
    yield call("BNSD", atten_mask=random_mask(7, 12), sparse_mode=1, next_tockens=0)
    for mode, tokens in itertools.product((2, 3, 4), ((9, 5), (1, 6), (6, 1), (0, 3), (3, 0))):
        window = {"pre_tockens": 3, "next_tockens": -1}
        yield call("BSH", tokens=tokens, atten_mask=triangle(2), sparse_mode=mode, **window)
    yield call("BSH", atten_mask=triangle(2), sparse_mode=4, pre_tockens=2**63 - 1, next_tockens=0)
    yield call("TND", actual_seq_qlen=[1, 4, 0, 0], actual_seq_kvlen=[3, 7, 0, 0])
    yield call("TND", actual_seq_qlen=[2, 5], actual_seq_kvlen=[0, 9], atten_mask=random_mask(3, 9))
    yield call("SBH", sizes=(1, 3), heads=(3, 1))
    yield call("BSND", tokens=(130, 2800), heads=(6, 3), atten_mask=random_mask(2, 6, 130, 2800))
    query, key, value, *rest = call("BNSD").args
    yield Call(*(x.mT.contiguous().mT for x in (query, key, value)), *rest, scale=-0.5)


def all_edges():
    yield from edges()
    yield attention_call("BNSD", torch.float64, scale=100.0)


def result_dtypes(query, *_, **__):
    wide = torch.float64 if query.dtype == torch.float64 else torch.float32
    return query.dtype, wide, wide, query.dtype


def grad_dtypes(query, *_, **__):
    return *[query.dtype] * 3, result_dtypes(query)[1]


def bad_calls():
    x, packed = torch.ones(1, 3, 2, 4), torch.ones(6, 2, 4)

    def dense(query=x, key=x, value=x, head_num=2, layout="BSND", **options):
        return Call(query, key, value, head_num, layout, **options)

    def tnd(query_ends, key_ends, **options):
        ends = {"actual_seq_qlen": query_ends, "actual_seq_kvlen": key_ends}
        return Call(packed, packed, packed, 2, "TND", **ends, **options)

    yield BadCall(
        dense(key=x.half()),
        Expect("""fusion_attention: key has dtype torch.float16, but must be torch.float32"""),
    )
    yield BadCall(
        dense(layout="NTD"),
        Expect(
            """fusion_attention: input_layout is 'NTD', but must be 'BSH', 'SBH', 'BSND', 'BNSD' or 'TND'"""
        ),
    )
    yield BadCall(
        dense(layout="BSH"),
        Expect(
            """fusion_attention: query has shape [1, 3, 2, 4], but must have 3 dims in layout BSH"""
        ),
    )
    yield BadCall(
        dense(layout="BNSD"),
        Expect(
            """fusion_attention: query has shape [1, 3, 2, 4] in layout BNSD, but must have 2 heads of one size, which is not 0"""
        ),
    )
    yield BadCall(
        dense(head_num=0),
        Expect("""fusion_attention: head_num is 0, but must be at least 1"""),
    )
    yield BadCall(
        dense(key=torch.ones(1, 3, 3, 4)),
        Expect("""fusion_attention: key has 3 heads, but that must divide the 2 of query"""),
    )
    yield BadCall(
        dense(key=x[..., :2]),
        Expect(
            """fusion_attention: key has shape [1, 3, 2, 2], but must have [1, 3, 2, 4], to match query"""
        ),
    )
    yield BadCall(
        dense(value=x[:, :2]),
        Expect(
            """fusion_attention: value has shape [1, 2, 2, 4], but must have [1, 3, 2, 4], to match key"""
        ),
    )
    yield BadCall(
        dense(keep_prob=0.0),
        Expect("""fusion_attention: keep_prob is 0.0, but must be in (0, 1]"""),
    )
    yield BadCall(
        dense(softmax_layout="TND"),
        Expect("""fusion_attention: softmax_layout is 'TND', but must be ''"""),
    )
    yield BadCall(
        dense(sink=torch.ones(3)),
        Expect(
            """fusion_attention: sink has shape [3], but must have [2], a logit for each head"""
        ),
    )
    yield BadCall(
        dense(atten_mask=torch.ones(3, 3)),
        Expect(
            """fusion_attention: atten_mask has dtype torch.float32, but must be torch.bool or torch.uint8"""
        ),
    )
    yield BadCall(
        dense(atten_mask=random_mask(1, 1, 1, 3)),
        Expect(
            """fusion_attention: atten_mask has shape [1, 1, 1, 3], but must cover scores of shape [1, 2, 3, 3], where only the batch and the heads broadcast"""
        ),
    )
    yield BadCall(
        dense(atten_mask=random_mask(3, 4), sparse_mode=3),
        Expect(
            """fusion_attention: atten_mask has shape [3, 4], but sparse_mode 3 takes one square, torch.ones(2048, 2048).triu(1).bool()"""
        ),
    )
    yield BadCall(
        dense(actual_seq_qlen=[3], actual_seq_kvlen=[3]),
        Expect("""fusion_attention: actual_seq_qlen is [3], but only layout TND takes it"""),
    )
    yield BadCall(
        tnd(None, None),
        Expect(
            """fusion_attention: actual_seq_qlen is None, but packed sequences need their ends"""
        ),
    )
    yield BadCall(
        tnd([4, 2], [4, 6]),
        Expect(
            """fusion_attention: actual_seq_qlen is [4, 2], but must be running totals of the lengths, which never fall and do not pass the 6 tokens"""
        ),
    )
    yield BadCall(
        tnd([4, 6], [4, 7]),
        Expect(
            """fusion_attention: actual_seq_kvlen is [4, 7], but must be running totals of the lengths, which never fall and do not pass the 6 tokens"""
        ),
    )
    yield BadCall(
        tnd([4, 6], [6]),
        Expect(
            """fusion_attention: actual_seq_kvlen has 1 entries, but must have the 2 of actual_seq_qlen"""
        ),
    )
    yield BadCall(
        tnd([4, 6], [4, 6], atten_mask=random_mask(6, 6)),
        Expect(
            """fusion_attention: atten_mask has shape [6, 6], which covers all the packed tokens, but this twin implements only one that the sequences share, of shape [4, 4]"""
        ),
        NotImplementedError,
    )
    yield BadCall(
        dense(sparse_mode=5),
        Expect(
            """fusion_attention: sparse_mode is 5, but this twin implements only 0, 1, 2, 3 or 4"""
        ),
        NotImplementedError,
    )
    yield BadCall(
        dense(pse=torch.ones(1, 2, 3, 3)),
        Expect("""fusion_attention: pse is a tensor, but this twin implements only None"""),
        NotImplementedError,
    )


def bad_values():
    x = torch.ones(1, 3, 8)
    damaged = triangle(4).clone()
    damaged[2, 3] = False
    yield BadCall(
        Call(x, x, x, 2, "BSH", atten_mask=~triangle(4), sparse_mode=2),
        Expect(
            """fusion_attention: atten_mask is [1, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 0, 1, 1, 1, 1], but must be 1 above the diagonal and 0 elsewhere in sparse_mode 2"""
        ),
    )
    yield BadCall(
        Call(x, x, x, 2, "BSH", atten_mask=damaged, sparse_mode=3),
        Expect(
            """fusion_attention: atten_mask is [0, 1, 1, 1, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0], but must be 1 above the diagonal and 0 elsewhere in sparse_mode 3"""
        ),
    )


def bad_grad_calls():
    good = gradient_call(attention_call("BSH"))

    def but(**changes):
        return Call(*good.args, **good.kwargs | changes)

    yield BadCall(
        but(softmax_max=None),
        Expect("""fusion_attention_grad: softmax_max is None, but must be a tensor"""),
        TypeError,
    )
    yield BadCall(
        but(softmax_sum=torch.ones(2, 4, 5, 1)),
        Expect(
            """fusion_attention_grad: softmax_sum has shape [2, 4, 5, 1], but must have [2, 4, 5, 8], as fusion_attention gives it"""
        ),
    )
    yield BadCall(
        but(attention_in=good.args[0].half()),
        Expect(
            """fusion_attention_grad: attention_in has dtype torch.float16, but must be torch.float32"""
        ),
    )
    yield BadCall(
        but(prefix=[1, 1]),
        Expect("""fusion_attention_grad: prefix is [1, 1], but this twin implements only None"""),
        NotImplementedError,
    )


RECORDS = [
    Twin(
        "fusion_attention",
        reference,
        bad_calls,
        all_edges,
        result_dtypes=result_dtypes,
        make_bad_values=bad_values,
        lacks=("forward mode", "DTensor"),
    ),
    Twin(
        "fusion_attention_grad",
        grad_reference,
        bad_grad_calls,
        lambda: map(gradient_call, edges()),
        result_dtypes=grad_dtypes,
        lacks=("gradient", "forward mode", "DTensor"),
    ),
]
