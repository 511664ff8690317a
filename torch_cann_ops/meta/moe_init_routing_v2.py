from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import formats
from ..composite.dispatch_quantizers import DYNAMIC, HIFLOAT8_SCALED, MXFP4, QUANTIZERS, STATIC
from .common import FLOAT_DTYPES, check_choice, count_blocks, known, require, wide_dtypes
from .moe import E8M0_DTYPES, TOKEN_DTYPES, check_between, check_operand
from .quantized import as_given, check_packing

OP = "moe_init_routing_v2"
UNQUANTIZED = -1
#: The values of ``expert_tokens_num_type``.
CUMSUM, COUNT, KEY_VALUE = range(3)
_INT4_MODE = 13


def active_range(active_expert_range: Sequence[int], expert_num: int) -> tuple[int, int]:
    start, end = active_expert_range or (0, expert_num)
    return start, end


def check(
    x: Tensor,
    expert_idx: Tensor,
    active_num: int,
    expert_num: int,
    drop_pad_mode: int,
    expert_tokens_num_type: int,
    active_expert_range: Sequence[int],
    row_idx_type: int,
    **others: Any,
) -> None:
    if others["quant_mode"] == _INT4_MODE:
        raise NotImplementedError(f"{OP}: quant_mode is 13, but this twin does not implement int4")
    check_choice(OP, "quant_mode", others["quant_mode"], (UNQUANTIZED, *sorted(QUANTIZERS)))
    dtypes = TOKEN_DTYPES if others["quant_mode"] == UNQUANTIZED else FLOAT_DTYPES
    check_operand(OP, "x", x, dtypes, ["tokens", "hidden"])
    check_operand(OP, "expert_idx", expert_idx, [torch.int32], [x.shape[0], "k"], x)
    require(active_num >= -1, lambda: f"{OP}: active_num is {active_num}, but must be at least -1")
    require(expert_num >= 1, lambda: f"{OP}: expert_num is {expert_num}, but must be at least 1")
    check_choice(OP, "drop_pad_mode", drop_pad_mode, (0, 1))
    check_choice(OP, "expert_tokens_num_type", expert_tokens_num_type, (CUMSUM, COUNT, KEY_VALUE))
    check_choice(OP, "row_idx_type", row_idx_type, (0, 1))
    require(
        len(active_expert_range) in (0, 2),
        lambda: f"{OP}: active_expert_range is {active_expert_range}, but must be [start, end]",
    )
    start, end = active_range(active_expert_range, expert_num)
    check_between(OP, "active_expert_range[1]", end, 1, expert_num, "which is expert_num")
    check_between(OP, "active_expert_range[0]", start, 0, end - 1, "the last active expert")
    if drop_pad_mode:
        for name, value, choices in (
            ("active_expert_range", [start, end], [[0, expert_num]]),
            ("expert_tokens_num_type", expert_tokens_num_type, [CUMSUM, COUNT]),
            ("row_idx_type", row_idx_type, [0]),
            ("quant_mode", others["quant_mode"], [UNQUANTIZED, STATIC, DYNAMIC]),
        ):
            check_choice(OP, f"with drop_pad_mode=1, {name}", value, choices)
        capacity = others["expert_capacity"]
        require(
            capacity >= 1,
            lambda: (
                f"{OP}: with drop_pad_mode=1, expert_capacity is {capacity}, but must be over 0"
            ),
        )
    _check_quantization(x, end - start, **others)


def _check_quantization(
    x: Tensor,
    experts: int,
    scale: Tensor | None,
    offset: Tensor | None,
    quant_mode: int,
    x_dtype: int | None,
    **_: object,
) -> None:
    form = _format_of(x, x_dtype, quant_mode)
    tokens, hidden = x.shape
    dtypes = wide_dtypes(x)
    for name, operand, modes in (
        ("scale", scale, (STATIC, HIFLOAT8_SCALED)),
        ("offset", offset, (STATIC,)),
    ):
        if quant_mode in modes:
            if operand is None:
                raise RuntimeError(f"{OP}: {name} is None, but quant_mode={quant_mode} needs one")
            check_operand(OP, name, operand, dtypes, [1], x)
    if offset is not None:
        check_choice(OP, "with an offset, quant_mode", quant_mode, [STATIC])
    if quant_mode == MXFP4:
        check_packing(OP, "x", hidden, formats.E2M1)
    # With no tokens torch_npu returns before CANN would check the smoothing scales.
    if scale is None or (quant_mode == DYNAMIC and known(tokens == 0)):
        return
    if quant_mode == DYNAMIC:
        rows = 1 if scale.dim() == 2 and scale.shape[0] == 1 else experts
        check_operand(OP, "scale", scale, dtypes, [rows, hidden], x)
    elif form is not None and form in formats.MX:
        pairs = count_blocks(hidden * form.per_element, formats.MX_PAIR)
        check_operand(OP, "scale", scale, E8M0_DTYPES, [tokens, pairs, 2], x)
    elif quant_mode == UNQUANTIZED:
        check_operand(OP, "scale", scale, dtypes, [tokens], x)


def _format_of(x: Tensor, x_dtype: int | None, quant_mode: int) -> formats.Format | None:
    """The quantised format that ``x`` is in already, if any."""
    form = formats.BY_TORCH_NPU_TYPE.get(x.dtype if x_dtype is None else x_dtype)
    if form == formats.INT4:
        raise RuntimeError(f"{OP}: x_dtype is int4, but only quant_mode=13 takes that")
    if quant_mode != UNQUANTIZED:
        return None
    if x_dtype is not None and x.dtype != (
        form.dtype if form else formats.BY_SCALAR_TYPE.get(x_dtype)
    ):
        given = form.name if form else as_given(x_dtype)
        raise RuntimeError(f"{OP}: x_dtype is {given}, but x has dtype {x.dtype}")
    return form
