import torch
from torch import Tensor

from .common import FLOAT_DTYPES, check_choice, require
from .moe import check_operand

OP = "moe_finalize_routing"


def pairs_shape(index: Tensor, scales: Tensor | None, k: int | None) -> tuple[int, int]:
    """The numbers of tokens, and of experts for each."""
    if scales is not None:
        return scales.shape[0], scales.shape[1]
    return index.shape[0] // (k or 1), k or 1


def check(
    expanded_permuted_rows: Tensor,
    skip1: Tensor | None,
    skip2: Tensor | None,
    bias: Tensor | None,
    scales: Tensor | None,
    expanded_src_to_dst_row: Tensor,
    export_for_source_row: Tensor | None,
    drop_pad_mode: int | None,
    k: int | None,
) -> None:
    rows, index, experts = expanded_permuted_rows, expanded_src_to_dst_row, export_for_source_row
    check_choice(OP, "drop_pad_mode", drop_pad_mode or 0, range(4))
    leading = ["experts", "capacity"] if drop_pad_mode in (1, 3) else ["rows"]
    check_operand(OP, "expanded_permuted_rows", rows, FLOAT_DTYPES, [*leading, "hidden"])
    if scales is not None:
        check_operand(OP, "scales", scales, FLOAT_DTYPES, ["tokens", "k"], rows)
        if k not in (None, 1):
            check_choice(OP, "k", k, [scales.shape[1]])
    require(k is None or k >= 1, lambda: f"{OP}: k is {k}, but must be at least 1")
    check_operand(OP, "expanded_src_to_dst_row", index, [torch.int32], ["tokens * k"], rows)
    tokens, each = pairs_shape(index, scales, k)
    require(
        index.shape[0] == tokens * each,
        lambda: (
            f"{OP}: expanded_src_to_dst_row has {index.shape[0]} elements, but must have {each} "
            f"for each of {tokens} tokens"
        ),
    )
    for name, skip in (("skip1", skip1), ("skip2", skip2)):
        if skip is not None:
            check_operand(OP, name, skip, [rows.dtype], [tokens, rows.shape[-1]], rows)
    if experts is not None:
        check_operand(OP, "export_for_source_row", experts, [torch.int32], [tokens, each], rows)
    if bias is not None:
        count = rows.shape[0] if rows.dim() == 3 else "experts"
        check_operand(OP, "bias", bias, [rows.dtype], [count, rows.shape[-1]], rows)
        require(
            experts is not None, lambda: f"{OP}: export_for_source_row is None, but bias needs it"
        )
