"""What the two grouped ops share."""

import dataclasses

import torch
from torch import Tensor

from ..composite import groups
from ..meta.groups import read_ends
from ..routing import settings, tables
from ..routing.chips import Chip
from ..routing.routes import COPY, Engine, Route
from . import aclnn
from .copying import dense
from .device import readable, refuse_during_capture


def without_codec_kernel(chip: Chip, cause: str) -> tuple[Engine, str]:
    if chip.architecture not in tables.RUNS_COMPOSITE_CODECS:
        return "host", f"{cause}, and ordinary ops cannot stand in for it exactly on this chip"
    if tables.INF_NAN_MODE in chip.missing:
        return "host", f"{cause}, and ordinary ops are not exact with {tables.INF_NAN_MODE} off"
    if COPY in chip.missing:
        return "host", f"The installed CANN lacks {COPY}"
    return "composite", f"{cause}, so it is built from ordinary AI Core ops"


def with_check(route: Route, group_list: Tensor) -> Route:
    """The route, with the wait that checking a list on the device adds."""
    if group_list.is_cpu or not settings.current("check_values"):
        return route
    return dataclasses.replace(route, waits=True)


def ends_on_device(
    op: str, data: Tensor, group_list: Tensor, group_list_type: int, padded: bool
) -> Tensor:
    """Each group's end row, as int64 on the device of ``data``; checked where that is asked for."""
    if not group_list.is_cpu:
        if settings.current("check_values"):
            problem = (
                f"group_list is on {data.device}, and checking its values waits for the stream"
            )
            refuse_during_capture(op, problem, "Capture it under settings(check_values=False)")
        group_list = readable(op, "group_list", group_list)
        return groups.checked_ends(op, data, group_list, group_list_type, padded)
    ends = read_ends(op, group_list, data.shape[0], group_list_type, padded)
    problem = "group_list is on the CPU, where a replay could not read it again"
    refuse_during_capture(op, problem, f"Move it to {data.device}")
    # From pinned memory, the copy need not wait for the stream.
    pinned = torch.tensor(ends, dtype=torch.int64, device="cpu", pin_memory=True)
    return pinned.to(data.device, non_blocking=True)


def rows_for_composite(op: str, name: str, data: Tensor) -> Tensor:
    """``data`` as torch_npu's own ops can take it: they too stop at 8 dims."""
    data = readable(op, name, data)
    return dense(op, data) if data.dim() > aclnn.MAX_RANK and data.numel() else data
