from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import composite, cpu, npu
from ..meta import broadcast_to as meta
from ..meta.common import known
from ..registry import OpaqueOp, define
from ..routing import tables
from ..samples import broadcast_to as samples
from ..samples.calls import Call
from ..transforms import autograd, shards, vmap
from . import sum_tiles

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

cann = torch.ops.cann


def broadcast_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    """A copy of ``x``, broadcast to ``shape``. Unlike :func:`torch.broadcast_to`, never a view.

    Args:
        x: a tensor of any dtype.
        shape: aligned with that of ``x`` on the right. -1 keeps a dim of ``x``, and on a new
            leading dim means 1.

    Example:
        >>> broadcast_to(torch.tensor([1, 2]), (2, -1))
        tensor([[1, 2],
                [1, 2]])
    """
    result: Tensor = torch.ops.cann.broadcast_to.default(x, shape)
    return result


class BroadcastTo(autograd.Derivative):
    @staticmethod
    def save(ctx: Any, result: Tensor, x: Tensor, shape: Sequence[int]) -> tuple[()]:
        ctx.tile, ctx.shape = x.shape, result.shape
        return ()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor]:
        return (sum_tiles.sum_for_gradient(grad, ctx.tile, grad.dtype),)

    @staticmethod
    def jvp(ctx: Any, saved: list[Tensor], tangent: Tensor) -> Any:
        return cann.broadcast_to.default(tangent, ctx.shape)


def _batched(
    info: Any, in_dims: vmap.InDims, x: Tensor, shape: Sequence[int]
) -> tuple[Tensor, int]:
    shape = meta.check(vmap.example(x, in_dims[0]), shape)
    x = vmap.with_rank(x.movedim(in_dims[0], 0), len(shape))
    return cann.broadcast_to.default(x, [info.batch_size, *shape]), 0


def _sharded(x: DTensor, shape: Sequence[int]) -> DTensor:
    shape = meta.check(x, shape)
    new_dims = len(shape) - x.dim()
    placements = shards.keep(
        x, lambda dim: known(x.shape[dim] == shape[new_dims + dim]), partial=True
    )
    local, sharded = shards.local_part(x, placements), {*map(shards.sharded_dim, placements)}
    local_shape = [-1 if dim - new_dims in sharded else n for dim, n in enumerate(shape)]
    result = cann.broadcast_to.default(local, local_shape)
    return shards.wrap(
        result, x.device_mesh, shards.renumber(placements, lambda dim: new_dims + dim), shape
    )


define(
    OpaqueOp(
        schema="cann::broadcast_to(Tensor x, SymInt[] shape) -> Tensor",
        meta=meta.rule,
        cpu=cpu.broadcast_to.kernel,
        npu=npu.broadcast_to.kernel,
        converter=npu.broadcast_to.converter,
        composite=composite.broadcast_to.kernel,
        decomposition=composite.broadcast_to.kernel,
        derivative=BroadcastTo,
        vmap=_batched,
        sharding=_sharded,
        route=npu.broadcast_to.route,
        cann_kernel=tables.BROADCAST_TO,
        replayable=True,
        copies_bits=True,
        typical_call=lambda x: Call(x, [2, *x.shape]),
        samples=samples.samples,
        hard_cases=samples.hard_cases,
        reference=samples.reference,
    )
)
