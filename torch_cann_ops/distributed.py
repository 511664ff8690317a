"""Importing this module lets the ops take DTensors.

A rule keeps each sharding that its op can work on, and gathers the rest. The rules run the op
themselves, since ``register_sharding`` cannot give ranks different arguments, leaves list arguments
out of its cache key, and fails on a list of results.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

from . import meta
from ._torch_private import Op, is_traced, set_dtensor_handler
from .composite.codecs import absolute_bits
from .meta.common import known, wrap_dim
from .transforms import tiles, traceable
from .transforms.shards import (
    Placements,
    keep,
    local_part,
    offset,
    renumber,
    sharded_dim,
    whole,
    wrap,
)

__all__: list[str] = []

cann = torch.ops.cann


def _argmin(
    x: DTensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out_dtype: torch.dtype | None = None,
) -> DTensor:
    shape, dtype, dim = meta.argmin.check(x, dim, keepdim, out_dtype)
    reduced = range(x.dim()) if dim is None else [dim]
    placements = keep(x, lambda _: True)
    local = local_part(x, placements)
    if any(sharded_dim(placement) in reduced for placement in placements):
        index = _argmin_across_ranks(x, local, placements, reduced).to(dtype)
        index = index if keepdim else index.squeeze(tuple(reduced))
    else:
        index = cann.argmin.default(local, dim, keepdim, out_dtype=dtype)
    shifts = dim is not None and not keepdim
    placements = renumber(
        placements, lambda d: None if d in reduced else d - (shifts and d > reduced[0])
    )
    return wrap(index, x.device_mesh, placements, shape)


def _argmin_across_ranks(
    x: DTensor, local: Tensor, placements: Placements, reduced: Sequence[int]
) -> Tensor:
    """Gather each shard's smallest value and its index, not ``x``. Keeps the reduced dims."""
    first, last, none = reduced[0], reduced[-1], torch.iinfo(torch.int64).max
    kept = [1 if dim in reduced else length for dim, length in enumerate(local.shape)]
    merged = local.flatten(first, last)
    if merged.shape[first] == 0:
        highest = math.inf if x.is_floating_point() else torch.iinfo(x.dtype).max
        value, index = local.new_full(kept, highest), local.new_full(kept, none, dtype=torch.int64)
    else:
        position = cann.argmin.default(merged, first, True)
        value, index, stride = merged.gather(first, position), torch.zeros_like(position), 1
        for dim in reversed(reduced):
            index = index + (position % local.shape[dim] + offset(x, placements, dim)) * stride
            position, stride = position // local.shape[dim], stride * x.shape[dim]

    # One collective for each mesh dim carries both, as int64, along a new leading dim.
    wide = value.to(tiles.sum_dtype(x.dtype) if x.is_floating_point() else torch.int64)
    bits = wide.view(torch.int64 if wide.element_size() == 8 else torch.int32)
    mesh, across = x.device_mesh, [sharded_dim(placement) in reduced for placement in placements]
    candidates = DTensor.from_local(
        torch.stack([bits.long().reshape(kept), index.reshape(kept)])[None],
        mesh,
        [Shard(0) if gathers else Replicate() for gathers in across],
    ).full_tensor()
    values, indices = candidates[:, 0].to(bits.dtype).view(wide.dtype), candidates[:, 1]
    smallest = values.gather(0, cann.argmin.default(values, 0, True))
    return torch.where((values == smallest) | values.isnan(), indices, none).amin(0)


def _broadcast_to(x: DTensor, shape: Sequence[int]) -> DTensor:
    shape = meta.broadcast_to.check(x, shape)
    new_dims = len(shape) - x.dim()
    placements = keep(x, lambda dim: known(x.shape[dim] == shape[new_dims + dim]), partial=True)
    local, sharded = local_part(x, placements), {*map(sharded_dim, placements)}
    local_shape = [-1 if dim - new_dims in sharded else n for dim, n in enumerate(shape)]
    result = cann.broadcast_to.default(local, local_shape)
    return wrap(result, x.device_mesh, renumber(placements, lambda dim: new_dims + dim), shape)


def _split(x: DTensor, dim: int, split: Callable[[Tensor], list[Tensor]]) -> list[DTensor]:
    placements = keep(x, lambda other: other != dim, partial=True)
    before, after = x.shape[:dim], x.shape[dim + 1 :]
    return [
        wrap(piece, x.device_mesh, placements, [*before, piece.shape[dim], *after])
        for piece in split(local_part(x, placements))
    ]


def _split_v(x: DTensor, size_splits: Sequence[int], dim: int = 0) -> list[DTensor]:
    sizes, dim, _ = meta.split_v.check(x, size_splits, dim)
    return _split(x, dim, lambda local: cann.split_v.default(local, sizes, dim))


def _split_v_dynamic(x: DTensor, size_splits: Tensor, dim: int | Tensor = 0) -> list[DTensor]:
    size_splits, dim = whole(size_splits), whole(dim)
    if not is_traced(size_splits):
        return _split_v(x, *meta.split_v.read(x, size_splits, dim))
    meta.split_v.check_dynamic(x, size_splits, dim)
    if isinstance(dim, Tensor):
        raise NotImplementedError(
            "split_v: dim is a tensor, but must be an int to compile a split of a DTensor, since "
            "it decides the pieces' placements"
        )
    axis = wrap_dim("split_v", dim, x.dim())
    return _split(x, axis, lambda local: cann.split_v_dynamic.default(local, size_splits, axis))


def _div(x: DTensor, divisor: Tensor, *, out_dtype: torch.dtype | None = None) -> DTensor:
    meta.div.check(x, divisor, out_dtype)
    placements, new_dims = keep(x, lambda _: True), x.dim() - divisor.dim()
    tile = tiles.aligned(divisor.shape, x.dim())

    def spans(dim: int) -> bool:
        return dim >= new_dims and known(tile[dim] == x.shape[dim])

    if isinstance(divisor, DTensor):
        # Cutting up a replicated x is free, and gathering the divisor is not.
        for mesh_dim, dim in enumerate(map(sharded_dim, divisor.placements)):
            if dim is not None and spans(new_dims + dim) and placements[mesh_dim].is_replicate():
                placements[mesh_dim] = Shard(new_dims + dim)
        divisor = local_part(
            divisor, renumber(placements, lambda d: d - new_dims if spans(d) else None)
        )
    local = local_part(x, placements)
    for dim in {*map(sharded_dim, placements)}:
        if dim is None or spans(dim):
            continue
        # A shard that starts or ends inside a tile gets the divisor's entries for its own range.
        start, length, period = offset(x, placements, dim), local.shape[dim], tile[dim]
        if not (known(start % period == 0) and known(length % period == 0)):
            entries = (torch.arange(length, device=divisor.device) + start) % period
            divisor = divisor.index_select(dim - new_dims, entries)
    quotient = cann.div.default(local, divisor, out_dtype=out_dtype)
    return wrap(quotient, x.device_mesh, placements, x.shape)


def _sum_tiles(x: DTensor, tile: Sequence[int], *, across_ranks: bool = False) -> DTensor:
    placements, new_dims = keep(x, lambda _: True), x.dim() - len(tile)
    local, periods = local_part(x, placements), tiles.aligned(tile, x.dim())
    summed = []
    for dim in {*map(sharded_dim, placements)}:
        if dim is None:
            continue
        if dim >= new_dims and known(periods[dim] == x.shape[dim]):
            periods[dim] = local.shape[dim]
            continue
        summed.append(dim)
        before = offset(x, placements, dim) % periods[dim]
        after = -(before + local.shape[dim]) % periods[dim]
        if not (known(before == 0) and known(after == 0)):  # fill up to whole tiles
            local = torch.constant_pad_nd(local, [0, 0] * (x.dim() - 1 - dim) + [before, after])
    placements = [Partial() if sharded_dim(p) in summed else p for p in placements]
    sums = tiles.sum_tiles(local, periods[new_dims:])
    total = wrap(sums, x.device_mesh, renumber(placements, lambda dim: dim - new_dims), tile)
    return total.redistribute(placements=keep(total, lambda _: True)) if across_ranks else total


def _local_groups(
    op: str, data: DTensor, scale: Tensor, group_list: Tensor, group_list_type: int, padded: bool
) -> tuple[Placements, tuple[Tensor, Tensor, Tensor]]:
    """The placements, and the operands of a padded call on this rank's part of each group."""
    placements = keep(data, lambda _: True)
    ends = traceable.group_ends(op, whole(group_list), data.shape[0], group_list_type, padded)
    local = local_part(data, placements)
    ends = (ends - offset(data, placements, 0)).clamp(0, local.shape[0])
    return placements, (local, whole(scale), ends)


def _grouped_quant_max(
    x: DTensor,
    scale: Tensor,
    group_list: Tensor,
    round_mode: str | None = None,
    dst_type: int = 35,
    *,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[DTensor, DTensor]:
    rule, mesh = meta.grouped_quant_max, x.device_mesh
    rule.check(x, scale, group_list, round_mode, dst_type, group_list_type)
    placements, operands = _local_groups(rule.OP, x, scale, group_list, group_list_type, padded)
    y, amax = cann.grouped_quant_max.default(*operands, round_mode, dst_type, padded=True)
    bits = absolute_bits(amax)
    partial = [Partial("max") if placement.is_shard() else placement for placement in placements]
    amax = wrap(bits, mesh, partial, scale.shape).full_tensor().view(torch.float32).to(x.dtype)
    return wrap(y, mesh, placements, x.shape), DTensor.from_local(amax, mesh)


def _grouped_dequant(
    y: DTensor,
    scale: Tensor,
    group_list: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    group_list_type: int = 0,
    padded: bool = False,
) -> DTensor:
    rule = meta.grouped_dequant
    rule.check(y, scale, group_list, out_dtype, group_list_type)
    placements, operands = _local_groups(rule.OP, y, scale, group_list, group_list_type, padded)
    values = cann.grouped_dequant.default(*operands, out_dtype=out_dtype, padded=True)
    return wrap(values, y.device_mesh, placements, y.shape)


def _check_operands(op: str, names: Sequence[str], operands: Sequence[Any]) -> None:
    """Refuse data that is not on one mesh. As in PyTorch, a 0-d tensor may be a plain one."""
    mesh = next(operand.device_mesh for operand in operands if isinstance(operand, DTensor))
    for position, (name, operand) in enumerate(zip(names, operands, strict=False)):
        if isinstance(operand, DTensor):
            if operand.device_mesh != mesh:
                raise RuntimeError(
                    f"{op}: {name} is on {operand.device_mesh}, but must be on {mesh}"
                )
        elif position == 0 or operand.dim() > 0 or operand.requires_grad:
            raise RuntimeError(
                f"{op}: {name} is a plain tensor, but must be a DTensor, as another argument is"
            )


def _register(op: Op, rule: Callable[..., Any], *data: str) -> None:
    """``data`` names the leading arguments. The rest hold indices, and may be plain tensors."""

    def handler(_: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        _check_operands(op.overloadpacket.__name__, data, args)
        with torch.no_grad():  # autograd has already seen the call
            detached = (x.detach() if getattr(x, "requires_grad", False) else x for x in args)
            return rule(*detached, **kwargs)

    set_dtensor_handler(op, handler)


_register(cann.argmin.default, _argmin, "x")
_register(cann.broadcast_to.default, _broadcast_to, "x")
_register(cann.split_v.default, _split_v, "x")
_register(cann.split_v_dynamic.default, _split_v_dynamic, "x")
_register(cann.split_v_dynamic_dim.default, _split_v_dynamic, "x")
_register(cann.div.default, _div, "x", "divisor")
_register(cann.grouped_quant_max.default, _grouped_quant_max, "x", "scale")
_register(cann.grouped_dequant.default, _grouped_dequant, "y", "scale")
_register(tiles.sum_tiles, _sum_tiles, "x")
