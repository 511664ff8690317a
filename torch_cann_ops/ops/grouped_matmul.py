from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..formats import INT8
from ..meta.common import FLOAT_DTYPES
from ..meta.grouped_matmul import Plan, check
from ..meta.grouped_scales import Operands
from ..meta.products import CODE_DTYPES, PACKED_SCALE_DTYPES
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples import grouped_matmul as samples
from ..samples.tolerance import Tolerance
from ._grouped_matmul import ACTIVATIONS, compute
from ._product_limits import (
    BYTES_ON_950,
    LONG_ROWS,
    format_limits,
    has_long_rows,
    transposed_differently,
)

_LISTS = (
    "Tensor[] x, Tensor[] weight, *, Tensor[]? bias=None, Tensor[]? scale=None, "
    "Tensor[]? offset=None, Tensor[]? antiquant_scale=None, Tensor[]? antiquant_offset=None, "
    "Tensor[]? per_token_scale=None"
)
_OPTIONS = (
    "Tensor[]? activation_input=None, Tensor[]? activation_quant_scale=None, "
    "Tensor[]? activation_quant_offset=None, int? split_item=0, int? group_type=None, "
    "int? group_list_type=0, int? act_type=0"
)


def _limits(chip: Chip, **arguments: Any) -> dict[str, bool]:
    plan, operands, groups = check(**arguments), Operands.among(arguments), arguments["group_list"]
    x, is_tensor = operands.x[0], isinstance(groups, Tensor)
    limits = format_limits(chip, plan.x.form, plan.weight.form) | {
        "takes and gives no float64": torch.float64
        in (plan.dtype, *(tensors[0].dtype for tensors in operands if tensors)),
        "takes group_list only as int64": is_tensor and groups.dtype != torch.int64,
        "takes at most 1024 groups": is_tensor and groups.shape[0] > 1024,
        "takes at most 6 dims": x.dim() > 6,
        "needs a transposed x for group_type 2": plan.grouping == "depth"
        and not x.mT.is_contiguous(),
        "gives only the dtype of a float x": not plan.weight.form and plan.dtype != x.dtype,
        "applies act_type only to a quantised product": bool(arguments["act_type"])
        and not plan.weight.form,
        "needs per_token_scale transposed as x is": plan.x.block is not None
        and transposed_differently(x, operands.per_token_scale[0]),
    }
    if chip.architecture == "310P":
        limits["takes only float16, with group_type 0"] = bool(
            plan.weight.form or plan.grouping == "depth" or arguments["group_type"] == -1
        )
    return limits if chip.architecture == "950" else limits | _limits_before_950(plan, operands)


def _limits_before_950(plan: Plan, operands: Operands) -> dict[str, bool]:
    x, result = operands.x[0], plan.dtype
    bias, scale = (
        tensors[0].dtype if tensors else None for tensors in (operands.bias, operands.weight_scale)
    )
    limits = {
        "takes at most 128 tensors in a list": max(map(len, operands)) > 128,
        LONG_ROWS: has_long_rows(*operands.x, *operands.weight),
    }
    if plan.x.form != INT8:
        wanted = torch.float32 if x.dtype == torch.bfloat16 else x.dtype
        return limits | {
            "takes bias only in the dtype of x, or as float32 for bfloat16": bias
            not in (None, wanted),
            "needs antiquant_scale and antiquant_offset in a 16-bit x's dtype": bool(scale)
            and not (scale == x.dtype and x.itemsize == 2 and operands.antiquant_offset),
        }
    return limits | {
        "takes int8 only with no blocks, and not with group_type 2": plan.x.block is not None
        or plan.grouping == "depth",
        "gives no float32 from int8": result == torch.float32,
        "needs an int64 scale for an int8 result": result == torch.int8
        and scale not in PACKED_SCALE_DTYPES,
        "takes no bfloat16 scale for a float16 result": (scale, result)
        == (torch.bfloat16, torch.float16),
    }


@plain_op(
    schema=f"cann::grouped_matmul({_LISTS}, Tensor? group_list=None, {_OPTIONS}, "
    "int[]? tuning_config=None, int? output_dtype=None, int? x_dtype=None, int? weight_dtype=None, "
    "int? scale_dtype=None, int? per_token_scale_dtype=None) -> Tensor[]",
    overloads=(
        f"cann::grouped_matmul.List({_LISTS}, int[]? group_list=None, {_OPTIONS}, "
        "ScalarType? output_dtype=None) -> Tensor[]",
    ),
    check=check,
    lacks={
        "offset": (),
        "activation_input": (),
        "activation_quant_scale": (),
        "activation_quant_offset": (),
        "act_type": (*ACTIVATIONS,),
    },
    torch_npu_op="npu_grouped_matmul",
    cann_kernel=tables.ai_core_only(
        "aclnnGroupedMatmulV5",
        "ops-transformer/gmm/grouped_matmul",
        on_310P_910B_950="float16",
        on_910B_950="bfloat16 float32 int8",
        on_950=BYTES_ON_950,
    ),
    limits=_limits,
    on_card=lambda chip, **arguments: compute(torch.nan, **arguments),
    dtypes=(*FLOAT_DTYPES, *CODE_DTYPES),
    typical_call=samples.typical_call,
    samples=samples.samples,
    tolerance=Tolerance(16, cancels=True),
)
def grouped_matmul(
    x: Sequence[Tensor],
    weight: Sequence[Tensor],
    *,
    bias: Sequence[Tensor] | None = None,
    scale: Sequence[Tensor] | None = None,
    offset: Sequence[Tensor] | None = None,
    antiquant_scale: Sequence[Tensor] | None = None,
    antiquant_offset: Sequence[Tensor] | None = None,
    per_token_scale: Sequence[Tensor] | None = None,
    group_list: Tensor | Sequence[int] | None = None,
    activation_input: Sequence[Tensor] | None = None,
    activation_quant_scale: Sequence[Tensor] | None = None,
    activation_quant_offset: Sequence[Tensor] | None = None,
    split_item: int | None = 0,
    group_type: int | None = None,
    group_list_type: int | None = 0,
    act_type: int | None = 0,
    tuning_config: Sequence[int] | None = None,
    output_dtype: torch.dtype | int | None = None,
    x_dtype: torch.dtype | int | None = None,
    weight_dtype: torch.dtype | int | None = None,
    scale_dtype: torch.dtype | int | None = None,
    per_token_scale_dtype: torch.dtype | int | None = None,
) -> list[Tensor]:
    """A matrix product for each group, such as an expert: ``torch_npu.npu_grouped_matmul``.

    int8 is added up exactly, in int32, and the rest in float32. The formats, and the order of
    scales and bias, are those of :func:`quant_matmul`.

    Args:
        x: one ``[M, K]`` tensor, or one for each group.
        weight: one ``[G, K, N]`` tensor, or a ``[K, N]`` for each group. ``bias`` and the weight's
            scales are lists of the same kind: their shapes below are those of one group.
        bias: ``[N]``.
        scale: that of a quantised weight beside a quantised ``x``, as in :func:`quant_matmul`.
        antiquant_scale: that of a quantised weight beside a float ``x``: ``[N]``, or
            ``[K / size, N]``. Also that of FP4 beside E4M3FN. If it is uint8, it holds E8M0.
        antiquant_offset: added to the weight before that scale.
        per_token_scale: that of ``x``: ``[M]``, or else ``[G]``; ``[M, K / 128]`` for blocks; or
            ``[M, K / 64, 2]`` for MX.
        group_list: the groups' sizes. Rows of ``x`` beyond the last group give zeros, but a card
            leaves them unwritten, and the emulated card gives NaN.
        split_item: 0 or 1 for a result for each group, and 2 or 3 for one result.
        group_type: -1 if each ``x`` is a group, and 0 for groups of rows. 2 is for groups along K,
            as in a weight's gradient: ``[M, K]`` and ``[K, N]`` give ``[G, M, N]``. Their MX scales
            are those of :func:`grouped_dynamic_mx_quant`, and other scales have a leading dim G.
        group_list_type: 0 for cumulative ends, 1 for counts, and 2 for ``[group, count]`` pairs.
        act_type: applied to the result: 1 ReLU, 2 GELU by tanh, 4 fast GELU or 5 SiLU.
        tuning_config: a hint for the card, which changes no result.
        output_dtype: by default that of ``x``.
        x_dtype, weight_dtype, scale_dtype, per_token_scale_dtype: what a tensor's bytes hold, where
            its dtype does not say.

    Raises:
        NotImplementedError: for int4, FP4 packed into 32 bits, and ``group_type=2`` with a bias or
            with blocks of 128.

    Example:
        >>> x, weight = torch.ones(3, 2), torch.tensor([[[1.0], [2.0]], [[10.0], [20.0]]])
        >>> ends = torch.tensor([1, 3])
        >>> grouped_matmul([x], [weight], group_list=ends, group_type=0, split_item=2)[0].T
        tensor([[ 3., 30., 30.]])
    """
    return compute(0.0, **locals())
