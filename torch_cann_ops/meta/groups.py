"""Checks of the row groups that ``grouped_quant_max`` and ``grouped_dequant`` share."""

import itertools
from collections.abc import Collection

import torch
from torch import Tensor

from .._torch_private import is_fake
from .common import INDEX_DTYPES, check_device, check_storage, check_tensor, require


def check(
    op: str,
    name: str,
    data: Tensor,
    dtypes: Collection[torch.dtype],
    scale: Tensor,
    group_list: Tensor,
    group_list_type: int,
) -> None:
    """Check all but the values of ``group_list``. ``data``, called ``name``, holds the rows."""
    check_tensor(op, name, data, dtypes)
    check_tensor(op, "scale", scale, (torch.float32,))
    check_tensor(op, "group_list", group_list, INDEX_DTYPES)
    check_device(op, "scale", scale, data)
    check_device(op, "group_list", group_list, data, or_cpu=True)
    if data.dim() < 2:
        raise RuntimeError(
            f"{op}: {name} has shape {list(data.shape)}, but must have at least 2 dims"
        )
    require(
        scale.dim() == 1 and scale.shape[0] >= 1,
        lambda: f"{op}: scale has shape {list(scale.shape)}, but must be [G] for G >= 1 groups",
    )
    require(
        group_list.dim() == 1 and group_list.shape[0] == scale.shape[0],
        lambda: (
            f"{op}: group_list has shape {list(group_list.shape)}, but must have that of scale, "
            f"{list(scale.shape)}"
        ),
    )
    check_list_type(op, group_list_type)


def check_list_type(op: str, group_list_type: int) -> None:
    if group_list_type not in (0, 1):
        raise RuntimeError(
            f"{op}: group_list_type is {group_list_type}, but must be 0 (cumulative end rows) or "
            "1 (row counts)"
        )


def read_ends(
    op: str, group_list: Tensor, rows: int, group_list_type: int, padded: bool
) -> list[int]:
    """Check the values of ``group_list``, and return each group's end row.

    Kernels use this copy, so that a later change to the tensor cannot get past the check.
    """
    check_storage(op, "group_list", group_list)
    values: list[int] = group_list.tolist()
    ends = list(itertools.accumulate(values)) if group_list_type == 1 else values
    previous = 0
    for group, end in enumerate(ends):
        if end < previous:
            rule = (
                "a row count must not be negative"
                if group_list_type == 1
                else f"must be at least {previous}, as cumulative end rows never decrease. "
                "If these are row counts, pass group_list_type=1"
            )
            raise RuntimeError(f"{op}: group_list[{group}] is {values[group]}, but {rule}")
        previous = end
    if previous > rows or (previous < rows and not padded):
        hints = []
        if previous < rows:
            if group_list_type == 0:
                hints.append("If these are row counts, pass group_list_type=1")
            hints.append("If the rows left over are padding, pass padded=True")
        elif group_list_type == 1 and values[-1] == rows:
            hints.append("If these are cumulative end rows, pass group_list_type=0")
        problem = (
            f"{op}: group_list ends at row {previous}, but must end at "
            f"{'or before ' if padded else ''}row {rows}, the length of dim 0"
        )
        raise RuntimeError(". ".join([problem, *hints]))
    return ends


def check_values_on_meta(
    op: str, data: Tensor, group_list: Tensor, group_list_type: int, padded: bool
) -> None:
    """On ``device="meta"`` the rule is the kernel, and a CPU ``group_list`` has values to check."""
    if group_list.is_cpu and not is_fake(group_list):
        read_ends(op, group_list, data.shape[0], group_list_type, padded)
