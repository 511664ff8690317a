import functools
import itertools
from types import SimpleNamespace

import numpy as np
import torch
from expecttest import Expect

from torch_cann_ops.meta.fused_infer_attention_score import LAYOUTS
from torch_cann_ops.ops.fused_infer_attention_score import NAMES as V1
from torch_cann_ops.ops.fused_infer_attention_score_v2 import NAMES as V2
from torch_cann_ops.registry import OPS
from torch_cann_ops.samples.attention import random_mask, triangle
from torch_cann_ops.samples.fused_infer_attention_score import inference_call

from .attention import array, head, shown, softmax, spans
from .base import BadCall, Call
from .twin import Twin

RENAMED = {
    "num_query_heads": "num_heads",
    "actual_seq_qlen": "actual_seq_lengths",
    "actual_seq_kvlen": "actual_seq_lengths_kv",
    "softmax_scale": "scale",
    "return_softmax_lse": "softmax_lse_flag",
}


def cached_token(cache, heads, n, block, slot):
    if cache.ndim == 3:
        return cache[block, slot].reshape(heads, -1)[n]
    return cache[block, n, ..., slot, :].reshape(-1)


def padded_spans(lengths, count, full):
    return [slice(0, n) for n in itertools.islice(itertools.cycle(lengths or [full]), count)]


def reference(name, *args, **kwargs):
    given = {"learnable_sink": None} | OPS[name].bind(args, kwargs)
    a = SimpleNamespace(**{RENAMED.get(key, key): value for key, value in given.items()})
    layout, result = (a.input_layout.split("_") * 2)[:2]
    heads, key_heads = a.num_heads, a.num_key_value_heads or a.num_heads
    dims, is_paged = dict(zip(layout, a.query.shape, strict=True)), a.block_table is not None
    is_decode, has_rope = dims.get("S") == 1, a.query_rope is not None
    if "T" in layout:
        rows = spans(a.actual_seq_lengths)
    else:
        rows = padded_spans(not is_decode and a.actual_seq_lengths, dims.get("B", 1), dims["S"])
    if "T" in layout and not is_paged:
        columns = spans(a.actual_seq_lengths_kv)
    else:
        full = None if is_paged else a.key.shape[layout.index("S")]
        columns = padded_spans(a.actual_seq_lengths_kv, len(rows), full)
    names = ("query", "key", "value", "query_rope", "key_rope")
    x = {name: array(given[name]) for name in names if given[name] is not None}

    def keys(name, b, n):
        n //= heads // key_heads
        if not is_paged:
            return head(x[name], layout, key_heads, b, n)[columns[b]]
        places = (divmod(token, a.block_size) for token in range(columns[b].stop))
        table, size = a.block_table[b].tolist(), len(cached_token(x[name], key_heads, n, 0, 0))
        tokens = [cached_token(x[name], key_heads, n, table[i], slot) for i, slot in places]
        return np.array(tokens).reshape(-1, size)

    size = keys("value", 0, 0).shape[1]
    sizes = dims | {"N": heads, "D": size, "H": heads * size}
    out = np.zeros([sizes[letter] for letter in result])
    lse_layout = "TND" if "T" in layout else "BNSD"
    lse = np.full([(sizes | {"D": 1}).get(letter, 1) for letter in lse_layout], np.inf)
    for b, n in itertools.product(range(len(rows)), range(heads)):
        scores = head(x["query"], layout, heads, b, n)[rows[b]] @ keys("key", b, n).T
        if has_rope:
            scores += head(x["query_rope"], layout, heads, b, n)[rows[b]] @ keys("key_rope", b, n).T
        is_ignored = a.atten_mask is None or (is_decode and not (has_rope and a.sparse_mode))
        visible = shown(
            1 if is_ignored else a.sparse_mode, a.pre_tokens, a.next_tokens, *scores.shape
        )
        if a.atten_mask is not None and a.sparse_mode < 2:
            mask = a.atten_mask.numpy()
            mask = mask[:, None] if mask.ndim == 2 and is_decode else mask
            mask = mask[:, None] if mask.ndim == 3 else mask
            mask = np.broadcast_to(mask, (len(rows), heads, *mask.shape[-2:]))[b, n]
            visible &= mask[: scores.shape[0], : scores.shape[1]] == 0
        sink = None if a.learnable_sink is None else a.learnable_sink[n].item()
        weights, largest, total = softmax(a.scale * scores, visible, sink)
        head(out, result, heads, b, n)[rows[b]] = weights @ keys("value", b, n)
        logs = [m + np.log(s) if s else np.inf for m, s in zip(largest, total, strict=True)]
        head(lse, lse_layout, heads, b, n)[rows[b], 0] = logs
    return torch.from_numpy(out), torch.from_numpy(lse if a.softmax_lse_flag else np.zeros(0))


def edges(names):
    call = functools.partial(inference_call, names)
    for layout in LAYOUTS:
        yield call(layout, lengths=([2, 2, 4], [3, 5, 8]) if "T" in layout else (None, None))
    window = {"pre_tokens": 2, "next_tokens": 0}
    for mode, tokens, rope in itertools.product((2, 3, 4), ((9, 5), (1, 6), (3, 0)), (0, 4)):
        yield call(
            "BSND", tokens=tokens, rope=rope, atten_mask=triangle(2), sparse_mode=mode, **window
        )
    yield call("BNSD", **window)
    yield call("BNSD", tokens=(0, 3))
    yield call(
        "BSH", lengths=([3, 0, 7], [9, 2, 7]), atten_mask=random_mask(8, 16).char(), **window
    )
    yield call("BSH", lengths=([4, 5], [0]), atten_mask=random_mask(2, 5, 9), sparse_mode=1)
    yield call("BSH", atten_mask=random_mask(1, 4, 5, 9), pre_tokens=-2)
    for shape in ((2, 9), (2, 1, 9), (2, 1, 1, 12)):
        yield call(
            "BNSD", tokens=(1, 9), lengths=([0], [9, 4]), atten_mask=random_mask(*shape), **window
        )
    for rank in (3, 4, 5):
        paged = {"cache_rank": rank, "sizes": (32, 16), "rope": 16}
        yield call("BSND_NBSD", tokens=(1, 4), lengths=(None, [12, 0]), sparse_mode=3, **paged)
        yield call(
            "TND",
            tokens=(5, 4),
            lengths=([3, 5], [8, 9]),
            atten_mask=triangle(2),
            sparse_mode=4,
            **window,
            **paged,
        )
    if names is V2:
        sink = torch.tensor([-torch.inf, 0, 3, -3], dtype=torch.bfloat16)
        yield call("BNSD", lengths=([5, 2], [0, 9]), learnable_sink=sink)
        yield call(
            "TND", lengths=([5], [5]), atten_mask=triangle(2), sparse_mode=3, learnable_sink=sink
        )


def result_dtypes(query, *_, **__):
    return query.dtype, torch.float64 if query.dtype == torch.float64 else torch.float32


def dense(**options):
    x = torch.ones(2, 3, 4)
    operands = [options.pop(name, x) for name in ("query", "key", "value")]
    return Call(*operands, **options)


def paged(**options):
    table = torch.tensor([[0, -1], [1, 0]], dtype=torch.int32)
    return dense(**{"block_table": table, "block_size": 3} | options)


def bad_calls():
    x, packed = torch.ones(2, 3, 4), {"input_layout": "TND", "num_heads": 3}
    yield BadCall(
        dense(value=x.half()),
        Expect(
            """fused_infer_attention_score: value has dtype torch.float16, but must be torch.float32"""
        ),
    )
    yield BadCall(
        dense(input_layout="SBH"),
        Expect(
            """fused_infer_attention_score: input_layout is 'SBH', but must be 'BSH', 'BSND', 'BNSD', 'NSD', 'TND', 'NTD', 'BSH_BNSD', 'BSND_BNSD', 'BNSD_BSND', 'BSH_NBSD', 'BSND_NBSD', 'BNSD_NBSD', 'TND_NTD' or 'NTD_TND'"""
        ),
    )
    yield BadCall(
        dense(num_heads=3),
        Expect(
            """fused_infer_attention_score: query has shape [2, 3, 4] in layout BSH, but must have 3 heads of one size, which is not 0"""
        ),
    )
    yield BadCall(
        dense(num_heads=2, num_key_value_heads=3),
        Expect(
            """fused_infer_attention_score: key has 3 heads, but that must divide the 2 of query"""
        ),
    )
    yield BadCall(
        dense(key=x[:1]),
        Expect(
            """fused_infer_attention_score: key has batch, heads, tokens and head size [1, 1, 3, 4], but must have [2, 1, 3, 4], to match query"""
        ),
    )
    yield BadCall(
        dense(value=x[:, :2]),
        Expect(
            """fused_infer_attention_score: value has batch, heads, tokens and head size [2, 1, 2, 4], but must have [2, 1, 3, 4], to match key"""
        ),
    )
    yield BadCall(
        dense(query_rope=x),
        Expect(
            """fused_infer_attention_score: one of query_rope and key_rope is None, but they go together"""
        ),
    )
    yield BadCall(
        dense(query_rope=x, key_rope=x[..., :2]),
        Expect(
            """fused_infer_attention_score: key_rope has batch, heads, tokens and head size [2, 1, 3, 2], but must have [2, 1, 3, 4], to match key and query_rope"""
        ),
    )
    yield BadCall(
        dense(actual_seq_lengths_kv=[3, 4]),
        Expect(
            """fused_infer_attention_score: actual_seq_lengths_kv is [3, 4], but each must be from 0 to 3"""
        ),
    )
    yield BadCall(
        dense(sparse_mode=3),
        Expect("""fused_infer_attention_score: atten_mask is None, but sparse_mode 3 needs one"""),
    )
    yield BadCall(
        dense(atten_mask=random_mask(3, 2)),
        Expect(
            """fused_infer_attention_score: atten_mask has shape [3, 2], but must cover scores of shape [2, 1, 3, 3], where only the batch and the heads broadcast"""
        ),
    )
    yield BadCall(
        dense(**packed),
        Expect(
            """fused_infer_attention_score: actual_seq_lengths is None, but packed sequences need their ends"""
        ),
    )
    yield BadCall(
        dense(**packed, actual_seq_lengths=[1, 2], actual_seq_lengths_kv=[2]),
        Expect(
            """fused_infer_attention_score: actual_seq_lengths_kv has 1 entries, but there are 2 sequences"""
        ),
    )
    yield BadCall(
        paged(),
        Expect(
            """fused_infer_attention_score: actual_seq_lengths_kv is None, but block_table needs it"""
        ),
    )
    yield BadCall(
        paged(actual_seq_lengths_kv=[3, 7]),
        Expect(
            """fused_infer_attention_score: actual_seq_lengths_kv is [3, 7], but each must be from 0 to 6"""
        ),
    )
    yield BadCall(
        paged(actual_seq_lengths_kv=[3], block_size=128),
        Expect(
            """fused_infer_attention_score: block_size is 128, but must be above 0, and the 3 tokens of a block of key"""
        ),
    )
    yield BadCall(
        paged(actual_seq_lengths_kv=[3], block_table=torch.zeros(1, 2, dtype=torch.int32)),
        Expect(
            """fused_infer_attention_score: block_table has shape [1, 2], but must have 2 dims, and a row for each of the 2 sequences"""
        ),
    )
    yield BadCall(
        dense(key=x.char(), value=x.char()),
        Expect(
            """fused_infer_attention_score: key has dtype torch.int8, but this twin lacks quantised attention"""
        ),
        NotImplementedError,
    )
    yield BadCall(
        dense(key_antiquant_scale=torch.ones(1)),
        Expect(
            """fused_infer_attention_score: key_antiquant_scale is a tensor, but this twin implements only None"""
        ),
        NotImplementedError,
    )


def bad_values():
    yield BadCall(
        paged(actual_seq_lengths_kv=[4, 6]),
        Expect(
            """fused_infer_attention_score: block_table[0, 1] is -1, but must be the index of a block of key"""
        ),
    )
    yield BadCall(
        paged(actual_seq_lengths_kv=[3], block_table=torch.tensor([[0], [2]], dtype=torch.int32)),
        Expect(
            """fused_infer_attention_score: block_table[1, 0] is 2, but must be the index of a block of key"""
        ),
    )
    yield BadCall(
        dense(atten_mask=triangle(3).T, sparse_mode=3),
        Expect(
            """fused_infer_attention_score: atten_mask is [0, 0, 0, 1, 0, 0, 1, 1, 0], but must be 1 above the diagonal and 0 elsewhere in sparse_mode 3"""
        ),
    )


def bad_calls_v2():
    yield BadCall(
        dense(num_query_heads=0),
        Expect("""fused_infer_attention_score_v2: num_query_heads is 0, but must be at least 1"""),
    )
    yield BadCall(
        dense(actual_seq_qlen=[-1]),
        Expect(
            """fused_infer_attention_score_v2: actual_seq_qlen is [-1], but each must be from 0 to 3"""
        ),
    )
    yield BadCall(
        dense(learnable_sink=torch.ones(2)),
        Expect(
            """fused_infer_attention_score_v2: learnable_sink has shape [2], but must have [1], a logit for each head"""
        ),
    )
    yield BadCall(
        dense(query=torch.ones(2, 3, 4).to(torch.float8_e4m3fn)),
        Expect(
            """fused_infer_attention_score_v2: query has dtype torch.float8_e4m3fn, but this twin lacks quantised attention"""
        ),
        NotImplementedError,
    )
    yield BadCall(
        dense(query_quant_mode=3),
        Expect(
            """fused_infer_attention_score_v2: query_quant_mode is 3, but this twin implements only 0"""
        ),
        NotImplementedError,
    )
    yield BadCall(
        dense(sparse_mode=9),
        Expect(
            """fused_infer_attention_score_v2: sparse_mode is 9, but this twin implements only 0, 1, 2, 3 or 4"""
        ),
        NotImplementedError,
    )


RECORDS = [
    Twin(
        names.op,
        functools.partial(reference, names.op),
        bad,
        functools.partial(edges, names),
        result_dtypes=result_dtypes,
        make_bad_values=values,
        lacks=("forward mode", "DTensor"),
    )
    for names, bad, values in ((V1, bad_calls, bad_values), (V2, bad_calls_v2, tuple))
]
