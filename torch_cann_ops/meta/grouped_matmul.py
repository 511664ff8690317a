import itertools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from ..formats import INT8
from . import grouped_scales
from .common import INDEX_DTYPES, abridged, check_device, check_tensor, require
from .grouped_scales import OP, Operands, is_stacked
from .products import DtypeName, Encoding, check_bias, require_rank, require_shape, result_dtype
from .values import require_values

#: What a group is: an ``x`` of its own, or a span of the one ``x``'s rows or columns.
Grouping = Literal["tensors", "rows", "depth"]


class Plan(NamedTuple):
    grouping: Grouping
    #: Whether the groups' sizes are known only from the values of a tensor ``group_list``.
    by_values: bool
    #: Whether the result is one tensor.
    joined: bool
    x: Encoding
    weight: Encoding
    dtype: torch.dtype


def check(
    group_list: Tensor | Sequence[int] | None,
    split_item: int | None,
    group_type: int | None,
    group_list_type: int | None,
    output_dtype: DtypeName,
    **arguments: Any,
) -> Plan:
    """Check all but the values of a tensor ``group_list``."""
    operands = Operands.among(arguments)
    x, weight = operands.x, operands.weight
    if not (x and weight):
        raise RuntimeError(f"{OP}: {'weight' if x else 'x'} is an empty list, but needs a tensor")
    for name, tensors in operands._asdict().items():
        for index, tensor in enumerate(tensors):
            check_tensor(OP, f"{name}[{index}]", tensor, (tensors[0].dtype,) if index else None)
            check_device(OP, f"{name}[{index}]", tensor, x[0])
    if (split_item or 0) not in range(4):
        raise RuntimeError(
            f"{OP}: split_item is {split_item}, but must be 0 or 1 (a result for each group), or "
            "2 or 3 (one result)"
        )
    joined = (split_item or 0) >= 2
    grouping = _grouping(x, weight, group_list, group_type, joined)
    by_values = isinstance(group_list, Tensor) and grouping != "tensors" and joined
    left, right = grouped_scales.check_formats(operands, **arguments)
    plan = Plan(grouping, by_values, joined, left, right, x[0].dtype)
    _check_shapes(plan, x, weight)
    if group_list is not None:
        _check_group_list(plan, x, weight, group_list, group_list_type or 0)
    _refuse_lacking(plan, operands)
    if grouping != "depth":
        left, right = grouped_scales.check_row_scales(operands, left, right)
    elif isinstance(group_list, Tensor):
        left, right = grouped_scales.check_depth_scales(operands, left, right, group_list.shape[0])

    is_integer = left.form == INT8 and left.block is None
    dtype = result_dtype(OP, x[0].dtype if output_dtype is None else output_dtype, is_integer)
    for bias in operands.bias[:1]:
        check_bias(OP, "bias[0]", bias, is_integer, dtype)
    if right.form and not operands.weight_scale and dtype != torch.int32:
        name = "scale" if left.form else "antiquant_scale"
        raise RuntimeError(f"{OP}: {name} is None, but {right.form.name} needs it to give {dtype}")
    if not dtype.is_floating_point and (operands.per_token_scale or arguments["act_type"]):
        name = "per_token_scale" if operands.per_token_scale else "act_type"
        raise RuntimeError(f"{OP}: {name} needs a float output_dtype, but that is {dtype}")
    return plan._replace(x=left, weight=right, dtype=dtype)


def _refuse_lacking(plan: Plan, operands: Operands) -> None:
    if plan.grouping == "depth":
        lacking = ["bias", "antiquant_scale", *["scale"] * (not plan.by_values)]
    else:
        lacking = ["per_token_scale"] * (not plan.by_values)
    for name in lacking:
        if getattr(operands, name):
            raise NotImplementedError(
                f"{OP}: {name} is given, but this twin lacks it for groups of this kind"
            )


def count_groups(weight: Sequence[Tensor]) -> int:
    return weight[0].shape[0] if is_stacked(weight) else len(weight)


def _grouping(
    x: Sequence[Tensor],
    weight: Sequence[Tensor],
    group_list: Tensor | Sequence[int] | None,
    group_type: int | None,
    joined: bool,
) -> Grouping:
    if isinstance(group_list, Sequence):  # torch_npu ignores group_type beside a list
        return "rows" if len(x) == 1 and group_list else "tensors"
    if group_type not in (-1, 0, 2):
        raise RuntimeError(
            f"{OP}: group_type is {group_type}, but must be -1 (a group for each x), 0 (groups of "
            "rows) or 2 (groups along K)"
        )
    if group_type == -1 and (joined or group_list is not None):
        raise RuntimeError(
            f"{OP}: group_type is -1, which needs split_item 0 or 1, and no group_list"
        )
    if group_type == 2 and (len(x) > 1 or is_stacked(weight) or (joined and len(weight) > 1)):
        raise RuntimeError(
            f"{OP}: group_type is 2, which needs one x, and one 2-d weight for each result"
        )
    if group_type == -1 or len(x) > 1:
        return "tensors"
    if group_list is None and (joined or group_type == 0):
        if group_type == 0 and len(weight) == 1 and not is_stacked(weight):
            return "tensors"
        raise RuntimeError(f"{OP}: group_list is None, but group_type {group_type} needs it")
    if group_type == 0 and not joined:
        raise NotImplementedError(
            f"{OP}: split_item is 0 or 1, but with one x and a tensor for group_list this twin "
            "implements only 2 and 3"
        )
    return "depth" if group_type == 2 else "rows"


def _check_shapes(plan: Plan, x: Sequence[Tensor], weight: Sequence[Tensor]) -> None:
    if not is_stacked(weight):
        for index, matrix in enumerate(weight):
            require_rank(OP, f"weight[{index}]", matrix, 2, "[K, N], or be the one [G, K, N]")
    groups = count_groups(weight)
    require(groups > 0, lambda: f"{OP}: weight[0] has no groups, but must have one or more")
    if plan.grouping == "tensors":
        require(
            len(x) == groups,
            lambda: f"{OP}: x has {len(x)} tensors, but must have one for each of {groups} weights",
        )
    for index, rows in enumerate(x):
        if plan.joined or plan.grouping != "tensors" or rows.dim() < 2:
            require_rank(OP, f"x[{index}]", rows, 2, "[M, K]")
    lefts, rights = [*map(plan.x.shape_of, x)], [*map(plan.weight.shape_of, weight)]
    if plan.grouping == "depth":
        rights = [[sum(shape[0] for shape in rights), rights[0][1]]]
    for index in range(max(len(lefts), len(rights))):
        i, j = min(index, len(lefts) - 1), min(index, len(rights) - 1)
        _check_pair(i, lefts[i], j, rights[j], rights[0 if plan.joined else j][-1])


def _check_pair(i: int, left: list[int], j: int, right: list[int], columns: int) -> None:
    problem = f"{OP}: weight[{j}] holds values of shape"
    require(
        left[-1] == right[-2],
        lambda: (
            f"{problem} {right}, but must have a row for each column of x[{i}], which is {left}"
        ),
    )
    require(
        right[-1] == columns,
        lambda: f"{problem} {right}, but must have {columns} columns, as weight[0] does",
    )


def _check_group_list(
    plan: Plan,
    x: Sequence[Tensor],
    weight: Sequence[Tensor],
    group_list: Tensor | Sequence[int],
    group_list_type: int,
) -> None:
    if not isinstance(group_list, Tensor):
        _check_listed_ends(plan, x, count_groups(weight), group_list, group_list_type)
        return
    check_tensor(OP, "group_list", group_list, INDEX_DTYPES)
    check_device(OP, "group_list", group_list, x[0])
    if group_list_type not in (0, 1, 2):
        raise RuntimeError(
            f"{OP}: group_list_type is {group_list_type}, but must be 0 (cumulative ends), "
            "1 (counts) or 2 (pairs of a group and its count)"
        )
    if group_list_type == 2:
        if plan.grouping == "depth":
            raise RuntimeError(f"{OP}: group_list_type is 2, which needs group_type 0")
        shape = (*(group_list.shape[:1] or (1,)), 2)
        require_shape(OP, "group_list", group_list, shape, why="as group_list_type is 2")
    elif plan.grouping == "depth" and plan.joined:
        require_rank(OP, "group_list", group_list, 1, "[G]")
        require(group_list.shape[0] > 0, lambda: f"{OP}: group_list is empty, but needs a group")
    else:
        shape = (count_groups(weight),)
        require_shape(OP, "group_list", group_list, shape, why="an entry for each group of weight")


def _check_listed_ends(
    plan: Plan, x: Sequence[Tensor], groups: int, ends: Sequence[int], group_list_type: int
) -> None:
    if group_list_type:
        raise RuntimeError(
            f"{OP}: group_list_type is {group_list_type}, but a group_list that is a list "
            "always holds cumulative ends"
        )
    problem = f"{OP}: group_list is {abridged(ends)}, but must"
    if plan.grouping == "rows":
        rows = x[0].shape[0]
        require(
            len(ends) == groups and [0, *ends] == sorted([0, *ends]) and ends[-1] == rows,
            lambda: f"{problem} have the ends of {groups} groups, which rise to row {rows}",
        )
    elif ends:
        wanted = [*itertools.accumulate(rows.shape[0] for rows in x)]
        require([*ends] == wanted, lambda: f"{problem} be {abridged(wanted)}, the ends of each x")


def checked_ends(group_list: Tensor, group_list_type: int, groups: int, length: int) -> Tensor:
    """Each group's end. The groups may cover less than ``length``, as they do when x is padded."""

    def refuse_unless(valid: Tensor, rule: str) -> None:
        require_values(OP, "group_list", group_list, valid, rule)

    values = group_list.long()
    if group_list_type == 0:
        refuse_unless(
            (values.diff(prepend=values.new_zeros(1)) >= 0).all(),
            "must rise from 0, as it holds cumulative ends. If these are counts, pass "
            "group_list_type=1",
        )
        refuse_unless(values <= length, f"must not pass the end of x, at {length}")
        return values.contiguous()
    refuse_unless(values >= 0, "must not be negative")
    if group_list_type == 2:
        numbers, counts = values.unbind(1)
        used = torch.where(counts > 0, numbers, -1)
        refuse_unless(
            ((counts == 0) | ((used < groups) & (used == used.cummax(0).values))).all(),
            f"must name groups below {groups}, in rising order",
        )
        values = counts.new_zeros(groups).index_add(0, used.clamp(0, groups - 1), counts)
    ends = values.cumsum(0)
    refuse_unless(
        ((values <= length) & (ends <= length)).all(),
        f"must have counts that add up to at most the length of x, {length}. If these are "
        "cumulative ends, pass group_list_type=0",
    )
    return ends
