from collections.abc import Iterator

import torch
from torch import Tensor

from ..meta.common import FLOAT_DTYPES
from ..meta.moe_finalize_routing import OP, check, pairs_shape
from ..meta.values import require_values
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples.calls import Call, Case
from ..samples.moe import choices, places
from ..samples.tensors import LARGE, random_values
from ..samples.tolerance import Tolerance
from ._floats import widened
from ._moe import rows_or_zeros, weighted_sum


def _limits(
    chip: Chip,
    expanded_permuted_rows: Tensor,
    skip1: Tensor | None,
    skip2: Tensor | None,
    scales: Tensor | None,
    **_: object,
) -> dict[str, bool]:
    is_910b, dtype = chip.architecture == "910B", expanded_permuted_rows.dtype
    dtypes = (dtype, dtype if scales is None else scales.dtype)
    is_mixed = dtypes not in ((dtype, dtype), (torch.bfloat16, torch.float32))
    return {
        "takes no float64 scales": torch.float64 in dtypes,
        "takes scales in the rows' dtype, or in float32 beside bfloat16": is_910b and is_mixed,
        "takes skip2 only with skip1": is_910b and skip1 is None and skip2 is not None,
    }


def _samples() -> Iterator[Call]:
    for mode, dtype in zip((2, 0, 1, 3, 0, 1, 3, 2), FLOAT_DTYPES * 2, strict=True):
        rows = random_values((4, 2, 8) if mode % 2 else (12, 8), dtype)
        skip1, skip2, bias = random_values((3, 4, 8), dtype)
        index = (places(12) - 4 * (mode % 2)).clamp(min=-1)
        scales = random_values((4, 3), dtype)
        yield Call(rows, skip1, skip2, bias, scales, index, choices(4, 4, 3), mode)
    rows = random_values((8, 6), torch.bfloat16).T
    yield Call(rows, None, None, None, torch.rand(2, 3).T, places(6), None, 2)
    yield Call(torch.randn(6, 8), torch.randn(6, 8), None, None, None, places(6), None, None)
    yield Call(torch.randn(6, 8), None, None, None, None, places(6), None, 2, 3)


def _hard_cases() -> Iterator[Case]:
    rows, scales = random_values(LARGE, torch.bfloat16), torch.rand(LARGE[0] // 5, 5)
    yield Case("large", Call(rows, None, None, None, scales, places(LARGE[0]), None, 2))


@plain_op(
    schema="cann::moe_finalize_routing(Tensor expanded_permuted_rows, Tensor? skip1, "
    "Tensor? skip2, Tensor? bias, Tensor? scales, Tensor expanded_src_to_dst_row, "
    "Tensor? export_for_source_row, int? drop_pad_mode=0, int? k=1) -> Tensor",
    check=check,
    torch_npu_op="npu_moe_finalize_routing",
    cann_kernel=tables.ai_core_only(
        "aclnnMoeFinalizeRoutingV4",
        "ops-transformer/moe/moe_finalize_routing_v2",
        undocumented=("310P",),
        on_910B_950="float16 bfloat16 float32",
    ),
    limits=_limits,
    dtypes=FLOAT_DTYPES,
    typical_call=lambda rows: Call(
        rows, None, None, None, None, rows.new_zeros(2, dtype=torch.int32), None
    ),
    samples=_samples,
    hard_cases=_hard_cases,
    # A 910B rounds each float16 product and sum, in an order that depends on its tiling.
    tolerance=Tolerance(4, roundings=4, cancels=True),
)
def moe_finalize_routing(
    expanded_permuted_rows: Tensor,
    skip1: Tensor | None,
    skip2: Tensor | None,
    bias: Tensor | None,
    scales: Tensor | None,
    expanded_src_to_dst_row: Tensor,
    export_for_source_row: Tensor | None,
    drop_pad_mode: int | None = 0,
    k: int | None = 1,
) -> Tensor:
    """``skip1 + skip2 + sum(scales * (row + bias))``: ``torch_npu.npu_moe_finalize_routing``.

    The sum is over each token's k rows. It is computed in float32, or in float64 if the rows are,
    and rounded once.

    Args:
        expanded_permuted_rows: the experts' results: [rows, hidden], or in modes 1 and 3
            [experts, capacity, hidden].
        skip1: [tokens, hidden], in the dtype of the rows.
        skip2: likewise.
        bias: [experts, hidden], in the dtype of the rows.
        scales: the weights, [tokens, k].
        expanded_src_to_dst_row: [tokens * k] in int32, the row of each token and expert. -1 marks
            a dropped row, which adds nothing, not even its bias.
        export_for_source_row: each token's experts, [tokens, k] in int32. Only ``bias`` needs it.
        drop_pad_mode: in modes 0 and 1 the index is a flat [k, tokens]. In modes 2 and 3 it is a
            flat [tokens, k], as :func:`moe_init_routing_v2` gives it.
        k: the number of rows for each token, if there are no ``scales`` to tell it.

    Example:
        >>> rows, index = torch.tensor([[1.0], [10.0]]), torch.tensor([1, -1], dtype=torch.int32)
        >>> moe_finalize_routing(rows, None, None, None, torch.tensor([[0.5, 2.0]]), index, None, 2)
        tensor([[5.]])
    """
    rows, index = expanded_permuted_rows.flatten(0, -2), expanded_src_to_dst_row
    valid = (index >= -1) & (index < rows.shape[0])
    rule = "must be the index of a row, or -1 for one that was dropped"
    require_values(OP, "expanded_src_to_dst_row", index, valid, rule)
    tokens, k = pairs_shape(index, scales, k)
    index = index.reshape(tokens, k) if drop_pad_mode in (2, 3) else index.reshape(k, tokens).T

    dropped = index < 0
    terms = rows_or_zeros(rows, index, dropped)
    if bias is not None and (experts := export_for_source_row) is not None:
        valid = dropped | ((experts >= 0) & (experts < bias.shape[0]))
        require_values(OP, "export_for_source_row", experts, valid, "must index a row of bias")
        terms = widened(terms) + rows_or_zeros(bias, experts, dropped)
    total = weighted_sum(terms, scales)
    for skip in (skip1, skip2):
        total = total if skip is None else total + skip
    return total.to(rows.dtype)
