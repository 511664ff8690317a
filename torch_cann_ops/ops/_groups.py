"""What the rules of the two grouped ops share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ..meta.common import known
from ..samples.calls import Call
from ..transforms import shards, vmap
from . import _traceable as traceable

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

cann = torch.ops.cann


def typical_call(data: Tensor) -> Call:
    """One group, whose end is on the CPU."""
    return Call(
        data, data.new_empty(1, dtype=torch.float32), torch.tensor([len(data)], device="cpu")
    )


def merge_batch(
    op: str,
    info: Any,
    in_dims: vmap.InDims,
    operands: tuple[Tensor, Tensor, Tensor],
    group_list_type: int,
    padded: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The operands of one call on all examples' rows. Each one's padding is a group of scale 0."""
    data, scale, group_list = (
        vmap.batch_first(info, *pair) for pair in zip(operands, in_dims, strict=False)
    )
    batch, rows = data.shape[:2]
    ends = traceable.group_ends(op, group_list, rows, group_list_type, padded)
    ends = torch.cat([ends, ends.new_full((batch, 1), rows)], 1)
    ends = ends + rows * torch.arange(batch, device=ends.device)[:, None]
    scale = torch.cat([scale, scale.new_zeros(batch, 1)], 1)
    if known(batch == 0):  # a call has at least one group
        scale, ends = scale.new_zeros(1), ends.new_zeros(1)
    if not data.is_contiguous():
        data = cann.broadcast_to.default(data, data.shape)  # copies float8 on every device
    return data.flatten(0, 1), scale.flatten(), ends.flatten()


def local_operands(
    op: str, data: DTensor, scale: Tensor, group_list: Tensor, group_list_type: int, padded: bool
) -> tuple[shards.Placements, tuple[Tensor, Tensor, Tensor]]:
    """The placements, and the operands of a padded call on this rank's part of each group."""
    placements = shards.keep(data, lambda _: True)
    ends = traceable.group_ends(
        op, shards.whole(group_list), data.shape[0], group_list_type, padded
    )
    local = shards.local_part(data, placements)
    ends = (ends - shards.offset(data, placements, 0)).clamp(0, local.shape[0])
    return placements, (local, shards.whole(scale), ends)
