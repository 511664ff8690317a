"""The definition and the limits of both versions of ``fused_infer_attention_score``."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..composite.attention import Scoring
from ..meta.attention import compressed_mask_limit, statistics_layout
from ..meta.common import FLOAT_DTYPES, known
from ..meta.fused_infer_attention_score import CACHE_LAYOUTS, Names, Problem, check
from ..meta.values import require_values
from ..routing import tables
from ..routing.chips import Chip
from ..samples import fused_infer_attention_score as samples
from ..samples.calls import Call
from ..samples.tolerance import Tolerance
from ._attend import attend, log_sum_exp
from ._attention import band, from_bnsd, joined, require_triangle, to_bnsd
from ._floats import widened


def record(names: Names, entry_point: str, schema: str, lacks: Sequence[str]) -> dict[str, Any]:
    """The fields of a version's ``PlainOp``."""
    with_out = schema.replace("(", ".out(", 1).replace(
        ") ->", ", Tensor? workspace=None, Tensor[] out) ->"
    )
    return {
        "schema": schema,
        "overloads": (with_out,),
        "check": functools.partial(check, names),
        "torch_npu_op": f"npu_{names.op}",
        "cann_kernel": tables.ai_core_only(
            entry_point,
            "ops-transformer/attention/fused_infer_attention_score",
            undocumented=("310P",),
            on_910B_950="float16 bfloat16",
        ),
        "lacks": {**dict.fromkeys(lacks, ()), "sparse_mode": (1, 2, 3, 4)},
        "limits": functools.partial(_limits, names),
        "dtypes": FLOAT_DTYPES,
        "typical_call": lambda x: Call(x[None], x[None], x[None]),
        "samples": functools.partial(samples.calls, names),
        "hard_cases": functools.partial(samples.hard_cases, names),
        "tolerance": Tolerance(64, roundings=2, cancels=True),
    }


def _limits(names: Names, chip: Chip, **arguments: Any) -> dict[str, bool]:
    problem = check(names, **arguments)
    table, rope = arguments["block_table"], arguments["key_rope"]
    query, key = problem.query, problem.key
    is_packed, is_paged = "T" in problem.layout, table is not None
    on_910b = {
        "takes heads of at most 512 elements": query.size > 512,
        "takes at most 256 heads": query.heads > 256,
        "takes key_rope only with heads of 128 or 512 elements": (
            rope is not None and query.size not in (128, 512)
        ),
        "takes only a block_size that is a multiple of 16": is_paged and key.tokens % 16 != 0,
        f"needs {names.query_lengths} to end at the last token": (
            is_packed and sum(problem.query_lengths) != query.tokens
        ),
    }
    return {
        "takes only an int32 block_table": is_paged and table.dtype != torch.int32,
        **compressed_mask_limit(arguments["atten_mask"], problem.is_compressed),
        **(on_910b if chip.architecture == "910B" else {}),
    }


class _Piece(NamedTuple):
    """One sequence, or a batch of equal ones. ``keys`` leaves out any that precede the window."""

    sequences: slice
    queries: slice
    keys: slice
    how: Scoring


def compute(names: Names, **arguments: Any) -> tuple[Tensor, Tensor]:
    problem, table = check(names, **arguments), arguments["block_table"]
    layout, tokens = problem.layout, problem.query.tokens
    pieces = _pieces(names, problem, arguments)
    if table is not None:
        _require_blocks(names.op, table, pieces, problem)

    def part(name: str, piece: _Piece) -> Tensor:
        x, is_query = arguments[name], name.startswith("query")
        if table is not None and not is_query:
            return _gather(x, table[piece.sequences.start], piece.keys, problem)
        x = to_bnsd(x, layout, (problem.query if is_query else problem.key).heads)
        x = x if "T" in layout else x[piece.sequences]
        return x[:, :, piece.queries if is_query else piece.keys]

    def run(piece: _Piece) -> tuple[Tensor, Tensor, Tensor]:
        query, key = part("query", piece), part("key", piece)
        if arguments["query_rope"] is not None:
            query = torch.cat([query, part("query_rope", piece)], 3)
            key = torch.cat([key, part("key_rope", piece)], 3)
        key, sink = widened(key), arguments.get("learnable_sink")
        is_latent = arguments["value"] is arguments["key"]  # as in MLA, which reads its cache once
        value = key[..., : problem.value.size] if is_latent else widened(part("value", piece))
        return attend(widened(query), key, value, sink, piece.how, true_max=False)

    outs, shifts, totals = zip(*map(run, pieces), strict=True)
    out = from_bnsd(joined(outs, layout, tokens), problem.result_layout, arguments["query"].dtype)
    if not arguments[names.returns_lse]:
        return out, totals[0].new_empty(0)
    lse = joined([x[..., None] for x in map(log_sum_exp, shifts, totals)], layout, tokens, math.inf)
    return out, from_bnsd(lse, statistics_layout(layout), lse.dtype)


def _pieces(names: Names, problem: Problem, arguments: dict[str, Any]) -> list[_Piece]:
    mask, window = arguments["atten_mask"], (arguments["pre_tokens"], arguments["next_tokens"])
    if problem.is_compressed:
        require_triangle(names.op, mask, problem.sparse_mode)
    mask = mask.reshape(problem.mask_shape).bool() if problem.mask_shape else None
    lengths = [*zip(problem.query_lengths, problem.key_lengths, strict=True)] or [(0, 0)]
    is_packed, is_paged = "T" in problem.layout, arguments["block_table"] is not None
    is_uniform = not (is_packed or is_paged) and all(pair == lengths[0] for pair in lengths)
    pieces, query_start, key_start = [], 0, 0
    for index, (queries, keys) in enumerate(lengths[:1] if is_uniform else lengths):
        sequences = slice(None) if is_uniform else slice(index, index + 1)
        lowest, highest = band(problem.sparse_mode, *window, queries, keys)
        first = min(lowest, keys) if known(lowest > 0) else 0
        own = mask[sequences] if mask is not None and mask.shape[0] > 1 else mask
        own = None if own is None else own[..., first:]
        how = Scoring(own, lowest - first, highest - first, arguments[names.scale])
        rows = slice(query_start, query_start + queries)
        pieces.append(_Piece(sequences, rows, slice(key_start + first, key_start + keys), how))
        if is_packed:
            query_start, key_start = rows.stop, 0 if is_paged else key_start + keys
    return pieces


def _blocks(keys: slice, block_size: int) -> slice:
    """The entries of a row of the block table that hold these keys."""
    return slice(keys.start // block_size, (keys.stop + block_size - 1) // block_size)


def _require_blocks(op: str, table: Tensor, pieces: Sequence[_Piece], problem: Problem) -> None:
    """Entries that are not read may hold anything, and are often -1."""
    is_unread = torch.ones_like(table, dtype=torch.bool)
    for piece in pieces:
        is_unread[piece.sequences, _blocks(piece.keys, problem.key.tokens)].zero_()
    valid = is_unread | ((table >= 0) & (table < problem.key.batch))
    require_values(op, "block_table", table, valid, "must be the index of a block of key")


def _gather(cache: Tensor, row: Tensor, keys: slice, problem: Problem) -> Tensor:
    """One sequence's tokens from a paged cache, in BNSD."""
    block_size = problem.key.tokens
    blocks = cache.index_select(0, row[_blocks(keys, block_size)])
    if blocks.dim() == 5:
        blocks = blocks.transpose(2, 3).flatten(3)
    tokens = to_bnsd(blocks, CACHE_LAYOUTS[blocks.dim()], problem.key.heads).transpose(0, 1)
    return tokens.flatten(1, 2).narrow(1, keys.start % block_size, keys.stop - keys.start)[None]
