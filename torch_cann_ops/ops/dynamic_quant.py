import math

import torch
from torch import Tensor

from .. import formats
from ..composite import codes, quantizers
from ..meta.common import FLOAT_DTYPES
from ..meta.dynamic_quant import OP, check, format_of
from ..meta.quantized import check_end_rows, target_of
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples import quantizers as samples
from ..samples.calls import Call
from ..samples.tolerance import EXACT
from . import _quantizers


def _limits(
    chip: Chip,
    input: Tensor,
    smooth_scales: Tensor | None,
    group_index: Tensor | None,
    dst_type: int | None,
    quant_mode: str,
    dst_type_max: float,
) -> dict[str, bool]:
    is_older, form = chip.architecture != "950", format_of(dst_type)
    is_oldest = chip.architecture in ("310P", "910")
    return {
        f"has no {form.name}": (is_older and form in formats.FLOAT8)
        or (is_oldest and form == formats.INT4),
        "ignores smooth_scales": is_oldest and smooth_scales is not None,
        "has only the quant_mode 'pertoken'": is_older and quant_mode != "pertoken",
        "has no dst_type_max": is_older and dst_type_max != 0,
        "takes smooth_scales only in the dtype of input": (
            smooth_scales is not None and smooth_scales.dtype != input.dtype
        ),
        "takes group_index only as int32": (
            group_index is not None and group_index.dtype != torch.int32
        ),
        "takes at most 8 dims": input.dim() > 8,
    }


def _quantize(
    architecture: str,
    input: Tensor,
    smooth_scales: Tensor | None,
    group_index: Tensor | None,
    dst_type: int | torch.dtype | None,
    quant_mode: str,
    dst_type_max: float,
) -> tuple[Tensor, Tensor]:
    x, form = input, format_of(dst_type)
    target = target_of(form, dst_type_max)
    if smooth_scales is not None:
        factors = smooth_scales.float()
        if group_index is not None:
            rows = math.prod(x.shape[:-1])
            check_end_rows(OP, group_index, rows)
            groups = quantizers.group_of_rows(group_index, rows)
            factors = factors.index_select(0, groups).view(x.shape)
        x = x.float() * (factors[:, None] if quant_mode == "perchannel" else factors)
    if quant_mode == "perchannel":
        y, scale = quantizers.by_row(x, form, architecture, target=target, dims=(-2,))
        return codes.pack(y, form), scale.squeeze(-2)
    if quant_mode == "pertensor":
        y, scale = _quantizers.by_row(x.reshape(1, x.numel()), form, architecture, target)
        return y.view(*x.shape[:-1], x.shape[-1] // form.per_element), scale
    return _quantizers.by_row(x, form, architecture, target)


@plain_op(
    schema="cann::dynamic_quant(Tensor input, *, Tensor? smooth_scales=None, "
    'Tensor? group_index=None, int? dst_type=None, str quant_mode="pertoken", '
    "float dst_type_max=0.) -> (Tensor, Tensor)",
    check=check,
    torch_npu_op="npu_dynamic_quant",
    cann_kernel=tables.ai_core_only(
        "aclnnDynamicQuantV2",
        "ops-nn/quant/dynamic_quant",
        on_910_310P_910B_950="float16",
        on_910B_950="bfloat16",
    ),
    limits=_limits,
    on_card=lambda chip, **arguments: _quantize(chip.architecture, **arguments),
    dtypes=FLOAT_DTYPES,
    typical_call=Call,
    samples=samples.dynamic_quant,
    hard_cases=samples.dynamic_quant_hard_cases,
    tolerance=EXACT,
)
def dynamic_quant(
    input: Tensor,
    *,
    smooth_scales: Tensor | None = None,
    group_index: Tensor | None = None,
    dst_type: int | torch.dtype | None = None,
    quant_mode: str = "pertoken",
    dst_type_max: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Quantise with a scale for each token: ``torch_npu.npu_dynamic_quant``.

    In float32, ``scale = amax * (1 / largest)`` and the codes are those of ``input / scale``. That
    is the 950's formula. An emulated 910B multiplies by ``127 / amax``, and a 310P does so in
    float16. A row of zeros has codes of 0 and a scale of 0. No gradient flows.

    Args:
        input: a float tensor of 2 or more dims.
        smooth_scales: multiplies ``input`` first. It has an entry for each element of a run that
            shares a scale; with ``group_index``, a row of those for each group.
        group_index: each group's cumulative end row.
        dst_type: ``torch.int8`` (the default), ``torch.quint4x2``, ``torch.float8_e4m3fn``,
            ``torch.float8_e5m2`` or ``hifloat8``; or torch_npu's number for one.
        quant_mode: a scale for each run of the last dim (``"pertoken"``), for each run of the dim
            before it (``"perchannel"``), or for the whole tensor (``"pertensor"``).
        dst_type_max: what ``amax`` becomes in HiFloat8. The default, 0, means 32768, where HiFloat8
            is at its coarsest: 15 is usually far better. As on the card, other formats take no
            notice of it.

    Returns:
        The codes, as uint8 for HiFloat8 and eight to an int32 for int4; and the float32 scales.

    Example:
        >>> dynamic_quant(torch.tensor([[1.0, -254.0, 7.0]]))
        (tensor([[   0, -127,    4]], dtype=torch.int8), tensor([2.]))
    """
    return _quantize("950", input, smooth_scales, group_index, dst_type, quant_mode, dst_type_max)
