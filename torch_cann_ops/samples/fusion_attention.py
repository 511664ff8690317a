"""Calls of ``fusion_attention``, and from each a call of its gradient.

Queries and keys differ in number, so that a mask aligned with the wrong corner shows.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..meta.fusion_attention import COPIES
from .attention import operand, random_mask, triangle
from .calls import Call, Case

_PACKED: dict[str, Any] = {"actual_seq_qlen": [2, 2, 5], "actual_seq_kvlen": [4, 4, 9]}


def attention_call(
    layout: str,
    dtype: torch.dtype = torch.float32,
    *,
    tokens: tuple[int, int] = (5, 9),
    heads: tuple[int, int] = (4, 2),
    sizes: tuple[int, int] = (16, 16),
    **options: Any,
) -> Call:
    """``tokens`` and ``heads`` are those of query and key; ``sizes`` those of key and value."""
    query = operand(layout, dtype, 2, heads[0], tokens[0], sizes[0])
    key, value = (operand(layout, dtype, 2, heads[1], tokens[1], size) for size in sizes)
    return Call(query, key, value, heads[0], layout, **{"scale": 0.25, **options})


def forward() -> Iterator[Call]:
    call = attention_call
    yield call("BSND", atten_mask=random_mask(2, 4, 5, 9), sparse_mode=1, sink=torch.randn(4))
    yield call("TND", atten_mask=triangle(4), sparse_mode=3, **_PACKED)
    yield call("SBH", atten_mask=triangle(4), sparse_mode=2)
    yield call(
        "BNSD", atten_mask=triangle(4), sparse_mode=4, sizes=(32, 16), pre_tockens=2, next_tockens=1
    )
    yield call("BSH", torch.bfloat16, heads=(2, 2), sparse_mode=3)
    yield call("BNSD", torch.float16, atten_mask=random_mask(2, 1, 5, 9).byte())
    yield call("TND", torch.float16, softmax_layout="TND", **_PACKED)


def hard_forward() -> Iterator[Case]:
    packed: dict[str, Any] = {"actual_seq_qlen": [131, 140], "actual_seq_kvlen": [150, 170]}
    long: dict[str, Any] = {"tokens": (140, 170), "atten_mask": triangle()}
    window: dict[str, Any] = {"pre_tockens": 20, "next_tockens": 3}
    yield Case("top left", attention_call("SBH", torch.float16, sparse_mode=2, **long))
    yield Case("packed", attention_call("TND", torch.bfloat16, sparse_mode=3, **long, **packed))
    yield Case("window", attention_call("BSND", sparse_mode=4, **long, **window))


def gradient_call(call: Call) -> Call:
    """With a result and statistics that are not this call's own, as in ring attention."""
    query, key, value, heads, layout = call.args
    options = {**call.kwargs}
    options["scale_value"] = options.pop("scale")
    shape = [*query.shape[:-1], query.shape[-1] * value.shape[-1] // key.shape[-1]]
    dy, out = torch.randn(2, *shape).to(query.dtype)
    dims = dict(zip(layout, query.shape, strict=True))
    rows = query.shape[:2] if layout == "TND" else (dims["B"], heads, dims["S"])
    largest, total = (torch.rand(*rows, 1).add(low).repeat_interleave(COPIES, -1) for low in (3, 1))
    saved = {"softmax_max": largest, "softmax_sum": total, "attention_in": out}
    return Call(query, key, value, dy, heads, layout, **saved, **options)


def backward() -> Iterator[Call]:
    return map(gradient_call, forward())


def hard_backward() -> Iterator[Case]:
    return (Case(case.about, gradient_call(case.call)) for case in hard_forward())


def typical_backward(x: Tensor) -> Call:
    x, statistic = x[None], x.new_ones(1, 1, len(x), COPIES, dtype=torch.float32)
    return Call(x, x, x, x, 1, "BSH", softmax_max=statistic, softmax_sum=statistic, attention_in=x)
