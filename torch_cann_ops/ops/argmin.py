from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import composite, cpu, npu
from ..meta import argmin as meta
from ..registry import OpaqueOp, define
from ..routing import tables
from ..samples import argmin as samples
from ..samples.calls import Call
from ..transforms import autograd, shards, vmap
from . import sum_tiles

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

cann = torch.ops.cann


def argmin(
    x: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """The index of the smallest element along a dim, as :func:`torch.argmin` gives it.

    The first NaN wins, a tie gives the lowest index, and -0.0 ties with 0.0.

    Args:
        x: a float16, bfloat16, float32, float64, uint8 or signed integer tensor.
        dim: the dim to reduce, which must not be empty. ``None`` reduces all of ``x``, counting in
            row-major order.
        keepdim: whether the result keeps the reduced dims, with length 1.
        out_dtype: ``torch.int64`` (the default) or ``torch.int32``.

    Example:
        >>> argmin(torch.tensor([4.0, 1.0, 1.0]), dim=0)
        tensor(1)
    """
    index: Tensor = torch.ops.cann.argmin.default(x, dim, keepdim, out_dtype=out_dtype)
    return index


def _batched(
    info: Any,
    in_dims: vmap.InDims,
    x: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out_dtype: torch.dtype | None = None,
) -> tuple[Tensor, int]:
    shape, dtype, dim = meta.check(vmap.example(x, in_dims[0]), dim, keepdim, out_dtype)
    x = x.movedim(in_dims[0], 0)
    if dim is None:
        x, dim = x.reshape(info.batch_size, math.prod(x.shape[1:])), 0
    return cann.argmin.default(x, dim + 1, out_dtype=dtype).view(info.batch_size, *shape), 0


def _sharded(
    x: DTensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out_dtype: torch.dtype | None = None,
) -> DTensor:
    shape, dtype, dim = meta.check(x, dim, keepdim, out_dtype)
    reduced = range(x.dim()) if dim is None else [dim]
    placements = shards.keep(x, lambda _: True)
    local = shards.local_part(x, placements)
    if any(shards.sharded_dim(placement) in reduced for placement in placements):
        index = _across_ranks(x, local, placements, reduced).to(dtype)
        index = index if keepdim else index.squeeze(tuple(reduced))
    else:
        index = cann.argmin.default(local, dim, keepdim, out_dtype=dtype)
    shifts = dim is not None and not keepdim
    placements = shards.renumber(
        placements, lambda d: None if d in reduced else d - (shifts and d > reduced[0])
    )
    return shards.wrap(index, x.device_mesh, placements, shape)


def _across_ranks(
    x: DTensor, local: Tensor, placements: shards.Placements, reduced: Sequence[int]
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
            index = (
                index + (position % local.shape[dim] + shards.offset(x, placements, dim)) * stride
            )
            position, stride = position // local.shape[dim], stride * x.shape[dim]

    # One collective for each mesh dim carries both, as int64, along a new leading dim.
    wide = value.to(sum_tiles.sum_dtype(x.dtype) if x.is_floating_point() else torch.int64)
    bits = wide.view(torch.int64 if wide.element_size() == 8 else torch.int32)
    mesh, across = (
        x.device_mesh,
        [shards.sharded_dim(placement) in reduced for placement in placements],
    )
    candidates = (
        shards.api()
        .DTensor.from_local(
            torch.stack([bits.long().reshape(kept), index.reshape(kept)])[None],
            mesh,
            [shards.api().Shard(0) if gathers else shards.api().Replicate() for gathers in across],
        )
        .full_tensor()
    )
    values, indices = candidates[:, 0].to(bits.dtype).view(wide.dtype), candidates[:, 1]
    smallest = values.gather(0, cann.argmin.default(values, 0, True))
    return torch.where((values == smallest) | values.isnan(), indices, none).amin(0)


define(
    OpaqueOp(
        schema="cann::argmin(Tensor x, int? dim=None, bool keepdim=False, *, "
        "ScalarType? out_dtype=None) -> Tensor",
        meta=meta.rule,
        cpu=cpu.argmin.kernel,
        npu=npu.argmin.kernel,
        converter=npu.argmin.converter,
        composite=composite.argmin.kernel,
        decomposition=composite.argmin.kernel,
        derivative=autograd.Constant,
        vmap=_batched,
        sharding=_sharded,
        route=npu.argmin.route,
        cann_kernel=tables.ARGMIN,
        replayable=True,
        dtypes=meta.DTYPES,
        typical_call=Call,
        samples=samples.samples,
        hard_cases=samples.hard_cases,
        reference=samples.reference,
    )
)
