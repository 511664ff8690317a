"""The check of both versions of the op, which differ mostly in the names of their arguments."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import attention
from .attention import Sizes, check_like_query, check_shape, shape_in, sizes_of
from .common import FLOAT_DTYPES, INDEX_DTYPES, abridged, check_choice, check_tensor, known, require

#: One that has two parts gives those of the operands and of the result.
LAYOUTS = (
    *("BSH", "BSND", "BNSD", "NSD", "TND", "NTD"),
    *("BSH_BNSD", "BSND_BNSD", "BNSD_BSND", "BSH_NBSD", "BSND_NBSD", "BNSD_NBSD"),
    *("TND_NTD", "NTD_TND"),
)
#: By rank, the layouts of a paged cache, whose batch is its blocks. The last is FRACTAL_NZ's order,
#: in which a head's elements are in C runs of D.
CACHE_LAYOUTS = {3: "BSH", 4: "BNSD", 5: "BNCSD"}


class Names(NamedTuple):
    """Those of one version of the op."""

    op: str
    heads: str
    query_lengths: str
    key_lengths: str
    scale: str
    returns_lse: str


class Problem(NamedTuple):
    """A checked call, with the lengths of each sequence.

    Attributes:
        sparse_mode: the one that takes effect.
        mask_shape: that of ``atten_mask`` in 4 dims, if its values choose the keys.
        is_compressed: whether ``atten_mask`` is the triangle of sparse modes 2 to 4.
    """

    layout: str
    result_layout: str
    query: Sizes
    key: Sizes
    value: Sizes
    query_lengths: list[int]
    key_lengths: list[int]
    sparse_mode: int = 1
    mask_shape: list[int] | None = None
    is_compressed: bool = False


def check(names: Names, **arguments: Any) -> Problem:
    op, query, key, value = names.op, arguments["query"], arguments["key"], arguments["value"]
    for name in ("query", "key", "value"):
        check_tensor(op, name, tensor := arguments[name])
        if tensor.dtype == torch.int32 or (tensor.itemsize == 1 and tensor.dtype != torch.bool):
            raise NotImplementedError(
                f"{op}: {name} has dtype {tensor.dtype}, but this twin lacks quantised attention"
            )
        check_like_query(op, name, tensor, query, FLOAT_DTYPES if name == "query" else ())
    check_choice(op, "inner_precise", arguments["inner_precise"], range(4))
    layout, result_layout = split_layout(op, arguments["input_layout"])
    heads, key_heads = head_counts(names, arguments[names.heads], arguments["num_key_value_heads"])
    table = arguments["block_table"]
    is_paged = table is not None

    q = sizes_of(op, "query", query, layout, heads)
    k = cache_sizes(op, "key", key, layout, key_heads, is_paged)
    v = cache_sizes(op, "value", value, layout, key_heads, is_paged)
    batch = k.batch if is_paged else q.batch
    _check_sizes(op, "key", k, k._replace(batch=batch, size=q.size), "query")
    _check_sizes(op, "value", v, k._replace(size=v.size), "key")
    _check_rope(op, arguments, layout, q, k)
    if (sink := arguments.get("learnable_sink")) is not None:
        check_like_query(op, "learnable_sink", sink, query, FLOAT_DTYPES)
        check_shape(op, "learnable_sink", sink, [heads], "a logit for each head")

    is_packed, is_decode = "T" in layout, "T" not in layout and known(q.tokens == 1)
    name, given = names.query_lengths, arguments[names.query_lengths]
    if is_packed:
        query_lengths = attention.packed_lengths(op, name, given, q.tokens)
    else:  # A card ignores these for a single query.
        query_lengths = _lengths(op, name, None if is_decode else given, q.batch, q.tokens)
    count, name, given = len(query_lengths), names.key_lengths, arguments[names.key_lengths]
    if is_paged:
        _check_table(op, name, arguments, count, k)
        key_lengths = _lengths(op, name, given, count, table.shape[1] * k.tokens)
    elif is_packed:
        key_lengths = attention.packed_lengths(op, name, given, k.tokens)
        if len(key_lengths) != count:
            raise RuntimeError(_miscounted(op, name, given, count))
    else:
        key_lengths = _lengths(op, name, given, count, k.tokens)
    problem = Problem(layout, result_layout, q, k, v, query_lengths, key_lengths)
    return _with_mask(op, problem, arguments, is_decode)


def split_layout(op: str, input_layout: str) -> tuple[str, str]:
    check_choice(op, "input_layout", input_layout, LAYOUTS)
    return input_layout.partition("_")[0], input_layout.rpartition("_")[2]


def head_counts(names: Names, heads: int, key_heads: int) -> tuple[int, int]:
    require(heads > 0, lambda: f"{names.op}: {names.heads} is {heads}, but must be at least 1")
    attention.check_groups(names.op, heads, key_heads or heads)
    return heads, key_heads or heads


def cache_sizes(op: str, name: str, x: Tensor, layout: str, heads: int, is_paged: bool) -> Sizes:
    """Those of keys or values. A paged cache has a layout of its own."""
    if not is_paged:
        return sizes_of(op, name, x, layout, heads)
    if x.dim() not in CACHE_LAYOUTS:
        raise RuntimeError(
            f"{op}: {name} has shape {[*x.shape]}, but a paged cache must have 3, 4 or 5 dims"
        )
    sizes = sizes_of(op, name, x, CACHE_LAYOUTS[x.dim()], heads)
    return sizes._replace(size=sizes.size * x.shape[2]) if x.dim() == 5 else sizes


def _check_sizes(op: str, name: str, sizes: Sizes, wanted: Sizes, other: str) -> None:
    for length, expected in zip(sizes, wanted, strict=True):
        require(
            length == expected,
            lambda: (
                f"{op}: {name} has batch, heads, tokens and head size {[*sizes]}, but must have "
                f"{[*wanted]}, to match {other}"
            ),
        )


def _check_rope(op: str, arguments: dict[str, Any], layout: str, q: Sizes, k: Sizes) -> None:
    query_rope, key_rope = arguments["query_rope"], arguments["key_rope"]
    if (query_rope is None) != (key_rope is None):
        raise RuntimeError(f"{op}: one of query_rope and key_rope is None, but they go together")
    if query_rope is not None:
        check_like_query(op, "query_rope", query_rope, arguments["query"])
        check_like_query(op, "key_rope", key_rope, arguments["query"])
        size = sizes_of(op, "query_rope", query_rope, layout, q.heads).size
        wanted = shape_in(layout, q._replace(size=size))
        check_shape(op, "query_rope", query_rope, wanted, "to match query")
        is_paged = arguments["block_table"] is not None
        sizes = cache_sizes(op, "key_rope", key_rope, layout, k.heads, is_paged)
        _check_sizes(op, "key_rope", sizes, k._replace(size=size), "key and query_rope")


def _check_table(op: str, lengths: str, arguments: dict[str, Any], count: int, k: Sizes) -> None:
    table, block_size = arguments["block_table"], arguments["block_size"]
    check_like_query(op, "block_table", table, arguments["query"], INDEX_DTYPES)

    def message() -> str:
        return (
            f"{op}: block_table has shape {[*table.shape]}, but must have 2 dims, and a row for "
            f"each of the {count} sequences"
        )

    require(table.dim() == 2, message)
    require(table.shape[0] >= max(count, 1), message)
    for holds in (block_size == k.tokens, block_size > 0):
        require(
            holds,
            lambda: (
                f"{op}: block_size is {block_size}, but must be above 0, and the {k.tokens} tokens "
                "of a block of key"
            ),
        )
    if not arguments[lengths]:
        raise RuntimeError(f"{op}: {lengths} is {arguments[lengths]}, but block_table needs it")


def _lengths(op: str, name: str, given: Sequence[int] | None, count: int, most: int) -> list[int]:
    """Those of padded or paged sequences. A single one serves for all."""
    if not given:
        return [most] * count
    if 1 < len(given) < count:
        raise RuntimeError(_miscounted(op, name, given, count))
    lengths = [*given] * count if len(given) == 1 else [*given[:count]]
    for length in lengths:
        require(
            (length >= 0) & (length <= most),
            lambda: f"{op}: {name} is {abridged(given)}, but each must be from 0 to {most}",
        )
    return lengths


def _miscounted(op: str, name: str, given: Sequence[int], count: int) -> str:
    return f"{op}: {name} has {len(given)} entries, but there are {count} sequences"


def _with_mask(op: str, problem: Problem, arguments: dict[str, Any], is_decode: bool) -> Problem:
    mask, mode = arguments["atten_mask"], arguments["sparse_mode"]
    has_no_mode = is_decode and arguments["query_rope"] is None  # says CANN's manual
    if mask is None:
        hides_nothing = mode == 3 and all(known(length <= 1) for length in problem.query_lengths)
        if not (mode == 0 or has_no_mode or hides_nothing):
            raise RuntimeError(f"{op}: atten_mask is None, but sparse_mode {mode} needs one")
        return problem
    check_like_query(
        op, "atten_mask", mask, arguments["query"], (torch.bool, torch.int8, torch.uint8)
    )
    if mode in attention.COMPRESSED_MODES:
        attention.check_compressed_mask(op, mask, mode)
        return problem if has_no_mode else problem._replace(sparse_mode=mode, is_compressed=True)
    shape = [*mask.shape]
    if mask.dim() == 2:
        shape = [shape[0], 1, 1, shape[1]] if is_decode else [1, 1, *shape]
    elif mask.dim() == 3:
        shape.insert(1, 1)
    lengths = problem.query_lengths, problem.key_lengths
    attention.check_full_mask(
        op, mask, shape, problem.query._replace(batch=len(lengths[0])), *lengths
    )
    return problem._replace(sparse_mode=1 if is_decode else mode, mask_shape=shape)
