"""The ops that prepare a call of an attention op's ``out`` form, for a graph to capture."""

import functools
from typing import Any

import torch
from torch import Tensor

from torch_cann_ops.meta import fused_infer_attention_score as meta
from torch_cann_ops.meta.attention import shape_in, sizes_of, statistics_layout
from torch_cann_ops.meta.modes import refuse_lacking_modes
from torch_cann_ops.ops import fused_infer_attention_score, fused_infer_attention_score_v2
from torch_cann_ops.registry import TWINS, PlainOp

_INFER_OUTPUT_OPTIONS = {
    fused_infer_attention_score.NAMES: (
        'str input_layout="BSH", Tensor? quant_scale2=None, Tensor? block_table=None, '
        "int num_heads=1, int num_key_value_heads=0, bool softmax_lse_flag=False, "
        "Tensor? query_rope=None"
    ),
    fused_infer_attention_score_v2.NAMES: (
        'int? query_dtype=None, int? value_dtype=None, str input_layout="BSH", '
        "Tensor? quant_scale_out=None, Tensor? block_table=None, int num_query_heads=1, "
        "int num_key_value_heads=0, bool return_softmax_lse=False, Tensor? query_rope=None, "
        "int? out_dtype=None"
    ),
}

_library = torch.library.Library("npu", "FRAGMENT")


def register() -> None:
    for names, options in _INFER_OUTPUT_OPTIONS.items():
        op = TWINS[f"npu_{names.op}"]
        parameters = op.schema.partition("(")[2].rpartition(") -> ")[0]
        for schema, kernel in {
            f"get_max_workspace({parameters}) -> Tensor": functools.partial(_workspace, op),
            f"infer_output(Tensor query, Tensor value, *, {options}) -> (Tensor, Tensor)": (
                functools.partial(_results, op, names)
            ),
        }.items():
            name = _library.define(f"_{op.torch_npu_op}_{schema}")
            _library.impl(name, kernel, "CompositeImplicitAutograd")


def _workspace(op: PlainOp, query: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Checks the call. The twin needs no workspace, so its size says nothing of a card's."""
    op.validate(op.bind((query, *args), kwargs))
    return query.new_empty(512, dtype=torch.uint8)


def _results(
    op: PlainOp, names: meta.Names, query: Tensor, value: Tensor, **options: Any
) -> tuple[Tensor, Tensor]:
    """New tensors for ``out``."""
    given = op.bind((), options)
    refuse_lacking_modes(op.name, given, op.defaults, op.lacks)
    layout, result_layout = meta.split_layout(op.name, given["input_layout"])
    heads, key_heads = meta.head_counts(names, given[names.heads], given["num_key_value_heads"])
    rows = sizes_of(op.name, "query", query, layout, heads)
    is_paged = given["block_table"] is not None
    size = meta.cache_sizes(op.name, "value", value, layout, key_heads, is_paged).size
    lse = shape_in(statistics_layout(layout), rows._replace(size=1))
    return (
        query.new_empty(shape_in(result_layout, rows._replace(size=size))),
        query.new_empty(lse if given[names.returns_lse] else [0], dtype=torch.float32),
    )
