from collections.abc import Hashable

import torch
from torch import Tensor

from .. import formats
from . import groups
from .common import allocate
from .quantized import as_given, check_round_mode

OP = "grouped_quant_max"
DTYPES = (torch.float32, torch.bfloat16, torch.float16)


def check_format(
    op: str, dst_type: int | torch.dtype, round_mode: str | None
) -> tuple[formats.Format, str]:
    """The format, and the round mode with its default filled in."""
    form = formats.BY_DST_TYPE.get(dst_type) if isinstance(dst_type, Hashable) else None
    if form is None:
        raise RuntimeError(
            f"{op}: dst_type is {as_given(dst_type)}, but must be "
            "torch_cann_ops.hifloat8 (34, 290), "
            "torch.float8_e5m2 (35, 291) or torch.float8_e4m3fn (36, 292)"
        )
    return form, check_round_mode(op, form, round_mode)


def check(
    x: Tensor,
    scale: Tensor,
    group_list: Tensor,
    round_mode: str | None,
    dst_type: int,
    group_list_type: int,
) -> tuple[formats.Format, str]:
    """The format and the round mode."""
    groups.check(OP, "x", x, DTYPES, scale, group_list, group_list_type)
    return check_format(OP, dst_type, round_mode)


def allocate_results(x: Tensor, scale: Tensor, form: formats.Format) -> tuple[Tensor, Tensor]:
    return allocate(OP, x, x.shape, form.dtype), allocate(OP, x, scale.shape, x.dtype)


def rule(
    x: Tensor,
    scale: Tensor,
    group_list: Tensor,
    round_mode: str | None = None,
    dst_type: int = 35,
    *,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[Tensor, Tensor]:
    form, _ = check(x, scale, group_list, round_mode, dst_type, group_list_type)
    groups.check_values_on_meta(OP, x, group_list, group_list_type, padded)
    return allocate_results(x, scale, form)
