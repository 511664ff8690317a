import math
from typing import Any

import torch
from torch import Tensor

from .. import formats
from ..composite import codes, quantizers
from ..meta.dequant_swiglu_quant import DTYPES, cast_of, check, check_counts
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples import dequant_swiglu_quant as samples
from ..samples.calls import Call
from ..samples.tolerance import Tolerance
from . import _quantizers

_WIDEST_GROUPED = 2 * 10496


def _limits(
    chip: Chip,
    x: Tensor,
    weight_scale: Tensor | None,
    activation_scale: Tensor | None,
    group_index: Tensor | None,
    dst_type: int | None,
    round_mode: int | None,
    **_: object,
) -> dict[str, bool]:
    form, is_910b = cast_of(dst_type, round_mode)[0], chip.architecture == "910B"
    return {
        f"has no {form.name}": is_910b and form != formats.INT8,
        f"takes group_index only with a multiple of 64 columns, up to {_WIDEST_GROUPED}": (
            is_910b
            and group_index is not None
            and (x.shape[-1] % 64 != 0 or x.shape[-1] > _WIDEST_GROUPED)
        ),
        "takes weight_scale and activation_scale only as float32": any(
            scale is not None and scale.dtype != torch.float32
            for scale in (weight_scale, activation_scale)
        ),
        "takes at most 8 dims": x.dim() > 8,
    }


class _Groups:
    """Gives each row its group's row of an operand."""

    def __init__(self, counts: Tensor | None, rows: int) -> None:
        self.count = 1 if counts is None else counts.shape[0]
        self.of_row = None if counts is None else quantizers.group_of_rows(counts.cumsum(0), rows)

    def spread(self, operand: Tensor) -> Tensor:
        if operand.dim() == 1:
            operand = operand[:, None] if operand.shape[0] == self.count else operand[None]
        if self.of_row is None or operand.shape[0] == 1:
            return operand
        return operand.index_select(0, self.of_row)


def _dequantized(
    x: Tensor,
    groups: _Groups,
    weight_scale: Tensor | None,
    activation_scale: Tensor | None,
    bias: Tensor | None,
    **_: object,
) -> Tensor:
    if x.is_floating_point():
        return x.float()
    if bias is not None and not bias.is_floating_point():
        x = x + groups.spread(torch.atleast_2d(bias))
    x = x.float()
    if weight_scale is not None:
        x = x * groups.spread(torch.atleast_2d(weight_scale).float())
    if activation_scale is not None:
        x = x * activation_scale.float().reshape(x.shape[0], 1)
    if bias is not None and bias.is_floating_point():
        x = x + groups.spread(torch.atleast_2d(bias).float())
    return x


def _activated(
    x: Tensor,
    activate_left: bool,
    swiglu_mode: int,
    clamp_limit: float,
    glu_alpha: float,
    glu_bias: float,
    **_: object,
) -> Tensor:
    half = x.shape[1] // 2
    gate, linear = (x[:, :half], x[:, half:]) if activate_left else (x[:, half:], x[:, :half])
    if swiglu_mode == 0:
        return torch.nn.functional.silu(gate) * linear
    if swiglu_mode == 1:
        gate, linear = x[:, 0::2], x[:, 1::2]
    gate, linear = gate.clamp(max=clamp_limit), linear.clamp(-clamp_limit, clamp_limit)
    return gate * torch.sigmoid(gate * glu_alpha) * (linear + glu_bias)


def _compute(
    unwritten: float,
    x: Tensor,
    quant_scale: Tensor | None,
    quant_offset: Tensor | None,
    group_index: Tensor | None,
    quant_mode: int,
    dst_type: int | torch.dtype | None,
    round_mode: int | None,
    **others: Any,
) -> tuple[Tensor, Tensor]:
    """``unwritten`` is the value for the scales that a card does not write."""
    *leading, width = x.shape
    rows, (form, rounding) = math.prod(leading), cast_of(dst_type, round_mode)
    if group_index is not None:
        check_counts(group_index, rows)
    groups = _Groups(group_index, rows)
    values = _activated(_dequantized(x.reshape(rows, width), groups, **others), **others)
    if quant_scale is not None:
        factors = groups.spread(quant_scale.float())
        values = values * factors if quant_mode == 1 else values / factors
    if quant_offset is not None:
        values = values + groups.spread(quant_offset.float())
    values = values.detach()
    if quant_mode == 1:
        y, scale = _quantizers.by_row(values, form, round_mode=rounding)
    else:
        y = codes.pack(codes.encode(values, form, rounding), form)
        scale = values.new_full((rows,), unwritten)
    if group_index is not None:
        is_left_over = torch.arange(rows, device=x.device) >= group_index.sum()
        y = y.view(torch.uint8).masked_fill(is_left_over[:, None], 0).view(y.dtype)
        scale = scale.masked_fill(is_left_over, unwritten)
    return y.reshape(*leading, y.shape[1]), scale.reshape(leading)


@plain_op(
    schema="cann::dequant_swiglu_quant(Tensor x, *, Tensor? weight_scale=None, "
    "Tensor? activation_scale=None, Tensor? bias=None, Tensor? quant_scale=None, "
    "Tensor? quant_offset=None, Tensor? group_index=None, bool activate_left=False, "
    "int quant_mode=0, int? dst_type=None, int? round_mode=None, int? activate_dim=None, "
    "int swiglu_mode=0, float clamp_limit=7., float glu_alpha=1.702, float glu_bias=1.) "
    "-> (Tensor, Tensor)",
    check=check,
    torch_npu_op="npu_dequant_swiglu_quant",
    cann_kernel=tables.ai_core_only(
        "aclnnDequantSwigluQuantV2",
        "ops-nn/quant/dequant_swiglu_quant",
        on_910B_950="int32 float16 bfloat16",
    ),
    lacks={"round_mode": (0, 1, 2)},
    limits=_limits,
    on_card=lambda chip, **arguments: _compute(math.nan, **arguments),
    dtypes=DTYPES,
    typical_call=lambda x: Call(x, quant_mode=1),
    samples=samples.samples,
    tolerance=Tolerance(32, codes=1),
)
def dequant_swiglu_quant(
    x: Tensor,
    *,
    weight_scale: Tensor | None = None,
    activation_scale: Tensor | None = None,
    bias: Tensor | None = None,
    quant_scale: Tensor | None = None,
    quant_offset: Tensor | None = None,
    group_index: Tensor | None = None,
    activate_left: bool = False,
    quant_mode: int = 0,
    dst_type: int | torch.dtype | None = None,
    round_mode: int | None = None,
    activate_dim: int | None = None,
    swiglu_mode: int = 0,
    clamp_limit: float = 7.0,
    glu_alpha: float = 1.702,
    glu_bias: float = 1.0,
) -> tuple[Tensor, Tensor]:
    """SwiGLU between two quantised products: ``torch_npu.npu_dequant_swiglu_quant``.

    It is computed in float32. No gradient flows. The operands that have an entry for each column
    may have a row of those for each group.

    Args:
        x: int32 sums, or floats, of ``2 * H`` columns.
        weight_scale: multiplies each column of an int32 ``x``. As on the card, it has no effect on
            floats.
        activation_scale: multiplies each row of an int32 ``x``.
        bias: for each column of an int32 ``x``. An int32 bias is added before the scales, and a
            float one after them.
        quant_scale: for each of the ``H`` columns, or for all. It multiplies them if ``quant_mode``
            is 1, and divides them if it is 0.
        quant_offset: added after that, if ``quant_mode`` is 0.
        group_index: each group's count of rows. Any rows left over have codes of 0.
        activate_left: whether the first half goes through SiLU, rather than the second.
        quant_mode: 1 for a scale for each row, as in :func:`dynamic_quant`; 0 for none.
        dst_type: ``torch.int8`` (the default), or an 8-bit or 4-bit float.
        round_mode: 0 for ``"rint"``, 1 for ``"round"`` or 2 for ``"floor"``, if the format has it.
        activate_dim: the last dim.
        swiglu_mode: 0 for ``silu(a) * b``. 2 for ``a * sigmoid(glu_alpha * a) * (b + glu_bias)``,
            and 1 for the same with ``a`` and ``b`` as the even and odd columns.
        clamp_limit: in modes 1 and 2, the bound for ``a`` and for ``abs(b)``.
        glu_alpha: see ``swiglu_mode``.
        glu_bias: likewise.

    Returns:
        The codes; and each row's float32 scale. A card leaves that unwritten for rows left over,
        and if ``quant_mode`` is 0: it is then 0 here, and NaN on the emulated card.

    Raises:
        NotImplementedError: for an ``activate_dim`` other than the last, or a 2-d ``group_index``.

    Example:
        >>> x = torch.tensor([[127.0, 20.0, 2.0, 1.0]])
        >>> dequant_swiglu_quant(x, activate_left=True, quant_mode=1)
        (tensor([[127,  10]], dtype=torch.int8), tensor([2.]))
    """
    return _compute(0.0, **locals())
