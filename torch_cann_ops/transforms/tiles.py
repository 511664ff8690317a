"""The sum of a tensor's tiles, which is the gradient of broadcasting and of tiling.

``Tensor.sum`` adds in an order that depends on the device, the instruction set and the thread
count. This sum has one order, and is an internal op so that compilers keep it.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..composite.div import as_broadcast

LIBRARY = torch.library.Library("cann_internal", "DEF")
# With `across_ranks`, a DTensor's sum is completed rather than left Partial.
LIBRARY.define(
    "sum_tiles(Tensor x, SymInt[] tile, *, bool across_ranks=False) -> Tensor",
    tags=(torch.Tag.pt2_compliant_tag,),
)
sum_tiles = torch.ops.cann_internal.sum_tiles.default


def sum_dtype(dtype: torch.dtype) -> torch.dtype:
    """float32, or wider if ``dtype`` is."""
    if dtype.is_complex:
        return torch.promote_types(dtype, torch.complex64)
    return dtype if dtype == torch.float64 else torch.float32


def aligned(tile: Sequence[int], rank: int) -> list[int]:
    """The shape with leading dims of length 1 added, up to ``rank`` dims."""
    return [1] * (rank - len(tile)) + [*tile]


def repeat(tile: Tensor, shape: Sequence[int]) -> Tensor:
    """``tile`` repeated to fill ``shape``."""
    full_shape, tile_shape = as_broadcast(shape, tile.shape)
    tiled: Tensor = torch.ops.cann.broadcast_to.default(tile.reshape(tile_shape), full_shape)
    return tiled.reshape(shape)


def sum_for_gradient(terms: Tensor, tile: Sequence[int], dtype: torch.dtype) -> Tensor:
    """The sum that autograd will cast to ``dtype``. One rank's part of it might not fit there."""
    total: Tensor = sum_tiles(terms, tile, across_ranks=sum_dtype(dtype) != dtype)
    return total


def _rule(x: Tensor, tile: Sequence[int], *, across_ranks: bool = False) -> Tensor:
    return x.new_empty(tile, dtype=sum_dtype(x.dtype))


def _kernel(x: Tensor, tile: Sequence[int], *, across_ranks: bool = False) -> Tensor:
    if x.numel() == 0:
        return _rule(x, tile).zero_()
    # The package's own copy takes any rank on every device.
    dense = x if x.is_contiguous() else torch.ops.cann.broadcast_to.default(x, x.shape)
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


torch.library.register_fake(sum_tiles, _rule, lib=LIBRARY)
LIBRARY.impl(sum_tiles, _kernel, "CompositeExplicitAutograd")
