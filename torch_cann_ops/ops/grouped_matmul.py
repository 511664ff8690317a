import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..composite.products import accumulator, multiply
from ..meta.common import FLOAT_DTYPES
from ..meta.grouped_matmul import OP, check, checked_ends, count_groups, is_stacked
from ..meta.values import require_values
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples import grouped_matmul as samples
from ..samples.tolerance import Tolerance
from ._group_products import by_depth, by_rows, group_of_each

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
    plan, x = check(**arguments), arguments["x"][0]
    group_list = arguments["group_list"]
    return {
        "takes group_list only as int64": isinstance(group_list, Tensor)
        and group_list.dtype != torch.int64,
        "needs a transposed x for group_type 2": plan.grouping == "depth"
        and not x.mT.is_contiguous(),
    }


def _compute(
    unwritten: float,
    x: Sequence[Tensor],
    weight: Sequence[Tensor],
    bias: Sequence[Tensor] | None,
    group_list: Tensor | Sequence[int] | None,
    group_list_type: int | None,
    **options: Any,
) -> list[Tensor]:
    plan = check(x, weight, bias, group_list, group_list_type=group_list_type, **options)
    stacked, depth = is_stacked(weight), plan.grouping == "depth"
    length = x[0].shape[1] if depth else sum(rows.shape[0] for rows in x)
    if isinstance(group_list, Tensor):
        ends = checked_ends(group_list, group_list_type or 0, count_groups(weight), length)
    if plan.by_values and depth:
        return [by_depth(x[0], weight[0], ends, plan.dtype)]
    if plan.by_values:
        matrices = weight[0] if stacked else torch.stack([*weight])
        y = by_rows(x[0], matrices, ends, accumulator(x[0].dtype) if bias else plan.dtype)
        groups = group_of_each(length, ends)
        if bias:
            rows = bias[0] if stacked else torch.stack([*bias])
            y = (y + rows[groups.clamp(max=ends.shape[0] - 1)]).to(plan.dtype)
        if bias or unwritten:
            y = y.masked_fill((groups == ends.shape[0])[:, None], unwritten)
        return [y]
    sizes = [w.shape[0] for w in weight] if depth else [rows.shape[0] for rows in x]
    if isinstance(group_list, Tensor):
        wanted = torch.stack([ends.new_full((), end) for end in itertools.accumulate(sizes)])
        rule = f"must give the sizes of the tensors, {sizes}"
        require_values(OP, "group_list", group_list, (ends == wanted).all(), rule)
    if depth:
        x = x[0].split(sizes, 1)
    elif plan.grouping == "rows":
        x = x[0].tensor_split(group_list[:-1])
    products = [multiply(*pair) for pair in zip(x, weight[0] if stacked else weight, strict=True)]
    if bias:
        products = [y + row for y, row in zip(products, bias[0] if stacked else bias, strict=True)]
    products = [y.to(plan.dtype) for y in products]
    return [torch.cat(products)] if plan.joined else products


@plain_op(
    schema=f"cann::grouped_matmul({_LISTS}, Tensor? group_list=None, {_OPTIONS}, "
    "int[]? tuning_config=None, int? output_dtype=None, int? x_dtype=None, int? weight_dtype=None, "
    "int? scale_dtype=None, int? per_token_scale_dtype=None) -> Tensor[]",
    overloads=(
        f"cann::grouped_matmul.List({_LISTS}, int[]? group_list=None, {_OPTIONS}, "
        "ScalarType? output_dtype=None) -> Tensor[]",
    ),
    check=check,
    lacks=dict.fromkeys(
        [
            "scale",
            "offset",
            "antiquant_scale",
            "antiquant_offset",
            "per_token_scale",
            "activation_input",
            "activation_quant_scale",
            "activation_quant_offset",
            "act_type",
            "x_dtype",
            "weight_dtype",
            "scale_dtype",
            "per_token_scale_dtype",
        ],
        (),
    ),
    torch_npu_op="npu_grouped_matmul",
    cann_kernel=tables.ai_core_only(
        "aclnnGroupedMatmulV5",
        "ops-transformer/gmm/grouped_matmul",
        on_310P_910B_950="float16",
        on_910B_950="bfloat16 float32",
    ),
    limits=_limits,
    on_card=lambda chip, **arguments: _compute(torch.nan, **arguments),
    dtypes=FLOAT_DTYPES,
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

    Example:
        >>> x, weight = torch.ones(3, 2), torch.tensor([[[1.0], [2.0]], [[10.0], [20.0]]])
        >>> ends = torch.tensor([1, 3])
        >>> grouped_matmul([x], [weight], group_list=ends, group_type=0, split_item=2)[0].T
        tensor([[ 3., 30., 30.]])
    """
    return _compute(0.0, **locals())
