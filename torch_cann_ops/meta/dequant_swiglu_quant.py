import math
from typing import Any

import torch
from torch import Tensor

from .. import formats
from ..formats import Format
from . import quantized
from .common import FLOAT_DTYPES, check_choice, require
from .values import require_values

OP = "dequant_swiglu_quant"
DTYPES = (torch.int32, *FLOAT_DTYPES)
_ROUND_MODES = {None: None, 0: "rint", 1: "round", 2: "floor"}


def cast_of(dst_type: object, round_mode: int | None) -> tuple[Format, str]:
    form, choices = formats.INT8, (formats.INT8, *formats.FLOAT8, *formats.FLOAT4)
    if dst_type is not None:
        form = quantized.check_format(OP, "dst_type", dst_type, choices)
    return form, quantized.check_round_mode(OP, form, _ROUND_MODES[round_mode])


def check(
    x: Tensor,
    group_index: Tensor | None,
    quant_mode: int,
    dst_type: int | None,
    round_mode: int | None,
    activate_dim: int | None,
    swiglu_mode: int,
    clamp_limit: float,
    **others: Any,
) -> None:
    quantized.check_input(OP, "x", x, 2, dtypes=DTYPES)
    if activate_dim not in (None, -1, x.dim() - 1):
        raise NotImplementedError(
            f"{OP}: activate_dim is {activate_dim}, but this twin implements only the last dim"
        )
    require(
        x.shape[-1] % 2 == 0,
        lambda: f"{OP}: x has shape {[*x.shape]}, but its last dim must be even",
    )
    quantized.check_packing(OP, "the result", x.shape[-1] // 2, cast_of(dst_type, round_mode)[0])
    check_choice(OP, "quant_mode", quant_mode, (0, 1))
    check_choice(OP, "swiglu_mode", swiglu_mode, (0, 1, 2))
    if not 0 < clamp_limit < math.inf:
        raise RuntimeError(f"{OP}: clamp_limit is {clamp_limit}, but must be positive and finite")
    if group_index is not None:
        if group_index.dim() == 2:
            raise NotImplementedError(
                f"{OP}: group_index has 2 dims, but this twin implements only 1"
            )
        quantized.check_group_index(OP, group_index, x)
    _check_factors(x, 1 if group_index is None else group_index.shape[0], quant_mode, **others)


def check_counts(group_index: Tensor, rows: int) -> None:
    require_values(OP, "group_index", group_index, group_index >= 0, "must not be negative")
    rule = f"must hold row counts that total at most {rows}"
    require_values(OP, "group_index", group_index, group_index.sum() <= rows, rule)


def _check_factors(
    x: Tensor,
    groups: int,
    quant_mode: int,
    weight_scale: Tensor | None,
    activation_scale: Tensor | None,
    bias: Tensor | None,
    quant_scale: Tensor | None,
    quant_offset: Tensor | None,
    **_: object,
) -> None:
    if x.dtype != torch.int32 and (activation_scale is not None or bias is not None):
        raise RuntimeError(
            f"{OP}: x has dtype {x.dtype}, but must be torch.int32 with activation_scale or bias"
        )
    if quant_mode == 1 and quant_offset is not None:
        raise RuntimeError(f"{OP}: quant_offset is a tensor, but must be None if quant_mode is 1")
    *leading, width = x.shape
    rows, half = math.prod(leading), width // 2
    by_column = [[groups, width], [1, width], [width]]
    by_result_column = [[groups, half], [1, half], [half], [groups, 1], [groups], [1]]
    for name, operand, shapes, dtypes in (
        ("weight_scale", weight_scale, by_column, FLOAT_DTYPES),
        ("activation_scale", activation_scale, [leading, [*leading, 1], [rows]], FLOAT_DTYPES),
        ("bias", bias, by_column, DTYPES),
        ("quant_scale", quant_scale, by_result_column, FLOAT_DTYPES),
        ("quant_offset", quant_offset, by_result_column, FLOAT_DTYPES),
    ):
        if operand is not None:
            quantized.check_operand(OP, name, operand, x, shapes, dtypes)
