from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import attention
from .attention import Sizes, check_like_query, check_shape, shape_in, sizes_of
from .common import FLOAT_DTYPES, abridged, check_choice, check_tensor, known, require, wide_dtypes

LAYOUTS = ("BSH", "SBH", "BSND", "BNSD", "TND")
#: The last dim of ``softmax_max`` and ``softmax_sum``, along which each value is repeated.
COPIES = 8


class Problem(NamedTuple):
    """A checked call. Unless sequences are packed, each list of lengths has one for the batch."""

    layout: str
    query: Sizes
    key: Sizes
    value: Sizes
    query_lengths: list[int]
    key_lengths: list[int]

    @property
    def statistics_shape(self) -> list[int]:
        layout = attention.statistics_layout(self.layout)
        return shape_in(layout, self.query._replace(size=COPIES))


def check(
    op: str,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    input_layout: str,
    atten_mask: Tensor | None,
    keep_prob: float,
    inner_precise: int,
    actual_seq_qlen: Sequence[int] | None,
    actual_seq_kvlen: Sequence[int] | None,
    sparse_mode: int,
    softmax_layout: str,
    sink: Tensor | None,
    **_: object,
) -> Problem:
    check_tensor(op, "query", query, FLOAT_DTYPES)
    check_like_query(op, "key", key, query)
    check_like_query(op, "value", value, query)
    check_choice(op, "input_layout", layout := input_layout.upper(), LAYOUTS)
    check_choice(op, "softmax_layout", softmax_layout, ("", "TND") if layout == "TND" else ("",))
    check_choice(op, "inner_precise", inner_precise, range(4))
    require(head_num > 0, lambda: f"{op}: head_num is {head_num}, but must be at least 1")
    for holds in (keep_prob > 0, keep_prob <= 1):
        require(holds, lambda: f"{op}: keep_prob is {keep_prob}, but must be in (0, 1]")

    q = sizes_of(op, "query", query, layout, head_num)
    attention.check_rank(op, "key", key, layout)
    key_heads = key.shape[-1] // q.size if "H" in layout else key.shape[layout.index("N")]
    attention.check_groups(op, head_num, key_heads)
    k = sizes_of(op, "key", key, layout, key_heads)._replace(batch=q.batch, size=q.size)
    v = sizes_of(op, "value", value, layout, key_heads)
    check_shape(op, "key", key, shape_in(layout, k), "to match query")
    check_shape(op, "value", value, shape_in(layout, k._replace(size=v.size)), "to match key")

    if layout == "TND":
        lengths = _packed_lengths(op, actual_seq_qlen, actual_seq_kvlen, q, k)
    elif actual_seq_qlen and actual_seq_kvlen:  # torch_npu ignores either one alone
        raise RuntimeError(
            f"{op}: actual_seq_qlen is {abridged(actual_seq_qlen)}, but only layout TND takes it"
        )
    else:
        lengths = [q.tokens], [k.tokens]
    problem = Problem(layout, q, k, v, *lengths)
    if atten_mask is not None:
        check_like_query(op, "atten_mask", atten_mask, query, (torch.bool, torch.uint8))
        _check_mask_shape(op, atten_mask, sparse_mode, problem)
    if sink is not None:
        check_like_query(op, "sink", sink, query, wide_dtypes(query))
        check_shape(op, "sink", sink, [head_num], "a logit for each head")
    return problem


def check_grad(op: str, **arguments: Any) -> Problem:
    problem, query = check(op, **arguments), arguments["query"]
    result = shape_in(problem.layout, problem.query._replace(size=problem.value.size))
    for names, dtypes, shape in (
        (("dy", "attention_in"), (), result),
        (("softmax_max", "softmax_sum"), wide_dtypes(query), problem.statistics_shape),
    ):
        for name in names:
            check_like_query(op, name, arguments[name], query, dtypes)
            check_shape(op, name, arguments[name], shape, "as fusion_attention gives it")
    if arguments["softmax_in"] is not None:
        check_shape(op, "softmax_in", arguments["softmax_in"], [0], "as fusion_attention gives it")
    return problem


def _packed_lengths(
    op: str, query_ends: Sequence[int] | None, key_ends: Sequence[int] | None, q: Sizes, k: Sizes
) -> tuple[list[int], list[int]]:
    if query_ends and key_ends:
        if len(query_ends) != len(key_ends):
            raise RuntimeError(
                f"{op}: actual_seq_kvlen has {len(key_ends)} entries, but must have the "
                f"{len(query_ends)} of actual_seq_qlen"
            )
        # Zeros at the end of both stand for sequences that are left out.
        pairs = enumerate(zip(query_ends, key_ends, strict=True))
        count = 1 + max((index for index, ends in pairs if any(ends)), default=0)
        query_ends, key_ends = query_ends[:count], key_ends[:count]
    return (
        attention.packed_lengths(op, "actual_seq_qlen", query_ends, q.tokens),
        attention.packed_lengths(op, "actual_seq_kvlen", key_ends, k.tokens),
    )


def _check_mask_shape(op: str, mask: Tensor, sparse_mode: int, problem: Problem) -> None:
    if sparse_mode in attention.COMPRESSED_MODES:
        attention.check_compressed_mask(op, mask, sparse_mode)
        return
    lengths = problem.query_lengths, problem.key_lengths
    shape = [1, 1, *mask.shape] if mask.dim() == 2 else [*mask.shape]
    attention.check_full_mask(op, mask, shape, problem.query, *lengths)
    totals, longest = [*map(sum, lengths)], [*map(max, lengths)]
    if totals != longest and known(shape[2] == totals[0]) and known(shape[3] == totals[1]):
        raise NotImplementedError(
            f"{op}: atten_mask has shape {[*mask.shape]}, which covers all the packed tokens, but "
            f"this twin implements only one that the sequences share, of shape {longest}"
        )
