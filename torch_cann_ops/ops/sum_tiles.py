"""The sum of a tensor's tiles, which is the gradient of broadcasting and of tiling.

``Tensor.sum`` adds in an order that depends on the device, the instruction set and the thread
count. This sum has one order, and is an internal op so that compilers keep it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ..composite.copying import contiguous_copy
from ..composite.div import as_broadcast
from ..meta.common import aligned, known
from ..registry import Primitive, define
from ..transforms import autograd, shards, vmap

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

cann = torch.ops.cann


def sum_dtype(dtype: torch.dtype) -> torch.dtype:
    """float32, or wider if ``dtype`` is."""
    if dtype.is_complex:
        return torch.promote_types(dtype, torch.complex64)
    return dtype if dtype == torch.float64 else torch.float32


def repeat(tile: Tensor, shape: Sequence[int]) -> Tensor:
    """``tile`` repeated to fill ``shape``."""
    full_shape, tile_shape = as_broadcast(shape, tile.shape)
    tiled: Tensor = cann.broadcast_to.default(tile.reshape(tile_shape), full_shape)
    return tiled.reshape(shape)


def sum_for_gradient(terms: Tensor, tile: Sequence[int], dtype: torch.dtype) -> Tensor:
    """The sum that autograd will cast to ``dtype``. One rank's part of it might not fit there."""
    total: Tensor = op(terms, tile, across_ranks=sum_dtype(dtype) != dtype)
    return total


def _rule(x: Tensor, tile: Sequence[int], *, across_ranks: bool = False) -> Tensor:
    return x.new_empty(tile, dtype=sum_dtype(x.dtype))


def _kernel(x: Tensor, tile: Sequence[int], *, across_ranks: bool = False) -> Tensor:
    if x.numel() == 0:
        return _rule(x, tile).zero_()
    # The package's own copy takes any rank on every device.
    dense = x if x.is_contiguous() else cann.broadcast_to.default(x, x.shape)
    total = dense.view(-1).to(sum_dtype(x.dtype), copy=x.numel() == math.prod(tile))
    outer = 1
    for length, period in zip(x.shape, aligned(tile, x.dim()), strict=True):
        total = _add_pairwise(total.view(outer, length // period, -1))
        outer *= period
    return total.view(-1).view(tile)


def _add_pairwise(terms: Tensor) -> Tensor:
    """The sum over dim 1: add the second half to the first, and an odd term to the first term."""
    while (count := terms.shape[1]) > 1:
        half = count // 2
        sums = terms[:, :half] + terms[:, half : 2 * half]
        if count % 2:
            sums[:, 0] += terms[:, -1]
        terms = sums
    return terms


class SumTiles(autograd.Derivative):
    @staticmethod
    def save(ctx: Any, result: Tensor, x: Tensor, tile: Sequence[int], **_: bool) -> tuple[()]:
        ctx.tile, ctx.shape = tile, x.shape
        return ()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor]:
        return (repeat(grad, ctx.shape),)

    @staticmethod
    def jvp(ctx: Any, saved: list[Tensor], tangent: Tensor) -> Any:
        return op(tangent, ctx.tile)


def _batched(
    info: Any, in_dims: vmap.InDims, x: Tensor, tile: Sequence[int], **options: bool
) -> tuple[Tensor, int]:
    x = x.movedim(in_dims[0], 0)
    sums = op(x, [info.batch_size, *aligned(tile, x.dim() - 1)], **options)
    return sums.view(info.batch_size, *tile), 0


def _sharded(x: DTensor, tile: Sequence[int], *, across_ranks: bool = False) -> DTensor:
    placements, new_dims = shards.keep(x, lambda _: True), x.dim() - len(tile)
    local, periods = shards.local_part(x, placements), aligned(tile, x.dim())
    summed = []
    for dim in {*map(shards.sharded_dim, placements)}:
        if dim is None:
            continue
        if dim >= new_dims and known(periods[dim] == x.shape[dim]):
            periods[dim] = local.shape[dim]
            continue
        summed.append(dim)
        before = shards.offset(x, placements, dim) % periods[dim]
        after = -(before + local.shape[dim]) % periods[dim]
        if not (known(before == 0) and known(after == 0)):  # fill up to whole tiles
            local = torch.constant_pad_nd(local, [0, 0] * (x.dim() - 1 - dim) + [before, after])
    placements = [
        shards.api().Partial() if shards.sharded_dim(p) in summed else p for p in placements
    ]
    sums = op(local, periods[new_dims:])
    total = shards.wrap(
        sums, x.device_mesh, shards.renumber(placements, lambda dim: dim - new_dims), tile
    )
    return (
        total.redistribute(placements=shards.keep(total, lambda _: True)) if across_ranks else total
    )


def _decomposed(x: Tensor, tile: Sequence[int], *, across_ranks: bool = False) -> Tensor:
    x_shape, tile_shape = as_broadcast(x.shape, tile)
    terms = x.to(sum_dtype(x.dtype)).reshape(x_shape)
    return contiguous_copy(terms.sum_to_size(tile_shape).reshape(tile))


op = define(
    Primitive(
        # With `across_ranks`, a DTensor's sum is completed rather than left Partial.
        schema="cann_internal::sum_tiles(Tensor x, SymInt[] tile, *, bool across_ranks=False) "
        "-> Tensor",
        meta=_rule,
        composite=_kernel,
        decomposition=_decomposed,
        derivative=SumTiles,
        vmap=_batched,
        sharding=_sharded,
    )
)
