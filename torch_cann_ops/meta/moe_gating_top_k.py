from torch import Tensor

from .common import FLOAT_DTYPES, INDEX_DTYPES, check_choice, require
from .moe import check_between, check_operand

OP = "moe_gating_top_k"


def check(
    x: Tensor,
    k: int,
    bias: Tensor | None,
    input_ids: Tensor | None,
    tid2eid: Tensor | None,
    k_group: int,
    group_count: int,
    group_select_mode: int,
    **_: object,
) -> None:
    check_operand(OP, "x", x, FLOAT_DTYPES, ["tokens", "experts"])
    tokens, experts = x.shape
    if bias is not None:
        check_operand(OP, "bias", bias, [x.dtype], [experts], x)
    require(
        group_count >= 1 and experts % group_count == 0,
        lambda: f"{OP}: group_count is {group_count}, but must divide the {experts} experts",
    )
    check_between(OP, "k_group", k_group, 1, group_count, "which is group_count")
    size = experts // group_count
    check_between(OP, "k", k, 1, size * k_group, "the number of experts in k_group groups")
    check_choice(OP, "group_select_mode", group_select_mode, (0, 1))
    require(
        size > group_select_mode,
        lambda: f"{OP}: group_select_mode is 1, but that needs 2 or more experts in a group",
    )
    if input_ids is not None and tid2eid is not None:
        check_operand(OP, "input_ids", input_ids, INDEX_DTYPES, [tokens], x)
        check_operand(OP, "tid2eid", tid2eid, INDEX_DTYPES, ["vocabulary", k], x)
    elif input_ids is not None or tid2eid is not None:
        raise RuntimeError(f"{OP}: one of input_ids and tid2eid is None, but each needs the other")
