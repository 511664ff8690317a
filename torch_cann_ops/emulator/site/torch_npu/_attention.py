"""The helpers that prepare a call of an attention op's ``out`` form, for a graph to capture."""

import functools
from typing import Any

import torch
from torch import Tensor

from torch_cann_ops.meta import fused_infer_attention_score as meta
from torch_cann_ops.meta.attention import shape_in, sizes_of
from torch_cann_ops.meta.modes import refuse_lacking_modes
from torch_cann_ops.ops import fused_infer_attention_score, fused_infer_attention_score_v2
from torch_cann_ops.registry import TWINS

__all__ = [
    "_npu_fused_infer_attention_score_get_max_workspace",
    "_npu_fused_infer_attention_score_infer_output",
    "_npu_fused_infer_attention_score_v2_get_max_workspace",
    "_npu_fused_infer_attention_score_v2_infer_output",
]


def _workspace(names: meta.Names, /, *args: Any, **kwargs: Any) -> Tensor:
    """Checks the call. The twin needs no workspace, so its size says nothing of a card's."""
    op = TWINS[f"npu_{names.op}"]
    arguments = _bound(names, args, kwargs)
    op.validate(arguments)
    return torch.empty(512, dtype=torch.uint8, device=arguments["query"].device)


def _results(
    names: meta.Names, /, query: Tensor, value: Tensor, **options: Any
) -> tuple[Tensor, Tensor]:
    """New tensors for ``out``."""
    op, given = TWINS[f"npu_{names.op}"], _bound(names, (), options)
    refuse_lacking_modes(op.name, given, op.defaults, op.lacks)
    layout, result_layout = meta.split_layout(op.name, given["input_layout"])
    heads, key_heads = meta.head_counts(names, given[names.heads], given["num_key_value_heads"])
    rows = sizes_of(op.name, "query", query, layout, heads)
    is_paged = given["block_table"] is not None
    size = meta.cache_sizes(op.name, "value", value, layout, key_heads, is_paged).size
    lse = shape_in("TND" if "T" in layout else "BNSD", rows._replace(size=1))
    return (
        query.new_empty(shape_in(result_layout, rows._replace(size=size))),
        query.new_empty(lse if given[names.returns_lse] else [0], dtype=torch.float32),
    )


def _bound(names: meta.Names, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    op = TWINS[f"npu_{names.op}"]
    if unknown := kwargs.keys() - op.defaults:
        raise TypeError(f"{op.torch_npu_op} has no argument {min(unknown)}")
    return op.bind(args, kwargs)


_V1, _V2 = fused_infer_attention_score.NAMES, fused_infer_attention_score_v2.NAMES
_npu_fused_infer_attention_score_get_max_workspace = functools.partial(_workspace, _V1)
_npu_fused_infer_attention_score_v2_get_max_workspace = functools.partial(_workspace, _V2)
_npu_fused_infer_attention_score_infer_output = functools.partial(_results, _V1)
_npu_fused_infer_attention_score_v2_infer_output = functools.partial(_results, _V2)
