from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import composite, cpu, npu
from .._torch_private import has_tangent
from ..meta import div as meta
from ..meta.common import FLOAT_DTYPES, aligned, known
from ..npu.aclnn import MAX_RANK
from ..registry import OpaqueOp, define
from ..routing import tables
from ..samples import div as samples
from ..samples.calls import Call
from ..transforms import autograd, shards, vmap
from . import _traceable as traceable
from . import sum_tiles

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

cann = torch.ops.cann


def div(x: Tensor, divisor: Tensor, *, out_dtype: torch.dtype | None = None) -> Tensor:
    """``x`` over ``divisor`` tiled to the shape of ``x``, as in ggml's DIV.

    The quotient is taken in float32, or in float64 if an operand is, and rounded once.

    Args:
        x: a float16, bfloat16, float32 or float64 tensor.
        divisor: of any of those dtypes. It aligns with ``x`` on the right, and each of its dims
            divides the matching one. It is tiled like :meth:`torch.Tensor.repeat`.
        out_dtype: one of those dtypes; by default that of ``x``.

    Example:
        >>> div(torch.tensor([2.0, 4.0, 6.0, 8.0]), torch.tensor([2.0, 4.0]))
        tensor([1., 1., 3., 2.])
    """
    quotient: Tensor = torch.ops.cann.div.default(x, divisor, out_dtype=out_dtype)
    return quotient


class Div(autograd.Derivative):
    operands = 2

    @staticmethod
    def save(
        ctx: Any, result: Tensor, x: Tensor, divisor: Tensor, out_dtype: torch.dtype | None = None
    ) -> tuple[Tensor, ...]:
        ctx.x_dtype, ctx.out_dtype, ctx.shape = x.dtype, result.dtype, x.shape
        ctx.wide = meta.compute_dtype(x, divisor)
        # As for torch.div, a constant divisor does not keep x alive.
        varies = divisor.requires_grad or has_tangent(divisor)
        return (divisor, x) if varies else (divisor,)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        divisor, *x = ctx.saved_tensors  # once, as checkpointing requires
        grad_x = grad_divisor = None
        if ctx.needs_input_grad[0]:
            grad_x = cann.div.default(grad, divisor, out_dtype=ctx.x_dtype)
        if ctx.needs_input_grad[1]:
            # The result may have been rounded to 16 bits, so the quotient is taken again.
            quotient = cann.div.default(*x, divisor, out_dtype=ctx.wide)
            terms = cann.div.default(_multiply(quotient, grad), divisor)
            total = sum_tiles.sum_for_gradient(terms, divisor.shape, divisor.dtype)
            grad_divisor = _multiply(total, -1.0)
        return grad_x, grad_divisor

    @staticmethod
    def jvp(ctx: Any, saved: list[Tensor], of_x: Tensor | None, of_divisor: Tensor | None) -> Any:
        divisor, *x = saved
        numerator = of_x
        if of_divisor is not None:
            quotient = cann.div.default(*x, divisor, out_dtype=ctx.wide)
            numerator = quotient * sum_tiles.repeat(-of_divisor, ctx.shape).to(ctx.wide)
            numerator = numerator if of_x is None else numerator + of_x
        return cann.div.default(numerator, divisor, out_dtype=ctx.out_dtype)


def _multiply(x: Tensor, factor: Tensor | float) -> Tensor:
    """``x * factor`` at any rank, which torch_npu's own ops limit."""
    if x.dim() <= MAX_RANK:
        return x * factor
    return (x.flatten() * (factor.flatten() if isinstance(factor, Tensor) else factor)).view(
        x.shape
    )


def _batched(
    info: Any,
    in_dims: vmap.InDims,
    x: Tensor,
    divisor: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
) -> tuple[Tensor, int]:
    meta.check(vmap.example(x, in_dims[0]), vmap.example(divisor, in_dims[1]), out_dtype)
    x = vmap.batch_first(info, x, in_dims[0])
    if in_dims[1] is not None:
        divisor = vmap.with_rank(divisor.movedim(in_dims[1], 0), x.dim() - 1)
    return cann.div.default(x, divisor, out_dtype=out_dtype), 0


def _sharded(x: DTensor, divisor: Tensor, *, out_dtype: torch.dtype | None = None) -> DTensor:
    meta.check(x, divisor, out_dtype)
    placements, new_dims = shards.keep(x, lambda _: True), x.dim() - divisor.dim()
    tile = aligned(divisor.shape, x.dim())

    def spans(dim: int) -> bool:
        return dim >= new_dims and known(tile[dim] == x.shape[dim])

    if isinstance(divisor, shards.api().DTensor):
        # Cutting up a replicated x is free, and gathering the divisor is not.
        for mesh_dim, dim in enumerate(map(shards.sharded_dim, divisor.placements)):
            if dim is not None and spans(new_dims + dim) and placements[mesh_dim].is_replicate():
                placements[mesh_dim] = shards.api().Shard(new_dims + dim)
        divisor = shards.local_part(
            divisor, shards.renumber(placements, lambda d: d - new_dims if spans(d) else None)
        )
    local = shards.local_part(x, placements)
    for dim in {*map(shards.sharded_dim, placements)}:
        if dim is None or spans(dim):
            continue
        # A shard that starts or ends inside a tile gets the divisor's entries for its own range.
        start, length, period = shards.offset(x, placements, dim), local.shape[dim], tile[dim]
        if not (known(start % period == 0) and known(length % period == 0)):
            entries = (torch.arange(length, device=divisor.device) + start) % period
            divisor = divisor.index_select(dim - new_dims, entries)
    quotient = cann.div.default(local, divisor, out_dtype=out_dtype)
    return shards.wrap(quotient, x.device_mesh, placements, x.shape)


def _decomposed(x: Tensor, divisor: Tensor, *, out_dtype: torch.dtype | None = None) -> Tensor:
    from torch.fx.experimental.symbolic_shapes import statically_known_true  # imports sympy

    meta.check(x, divisor, out_dtype)
    # The composite form reshapes a tiled dim, which would tie the program to the example's sizes.
    for dim in range(-divisor.dim(), 0):
        length, period = x.shape[dim], divisor.shape[dim]
        is_static = isinstance(length, int) and isinstance(period, int)
        if not (is_static or statically_known_true((period == 1) | (period == length))):
            modulus = traceable.lengths_of([period], x.device)  # ONNX takes no symbolic scalar
            divisor = divisor.index_select(dim, torch.arange(length, device=x.device) % modulus)
    return composite.div.kernel(x, divisor, out_dtype=out_dtype)


define(
    OpaqueOp(
        schema="cann::div(Tensor x, Tensor divisor, *, ScalarType? out_dtype=None) -> Tensor",
        meta=meta.rule,
        cpu=cpu.div.kernel,
        npu=npu.div.kernel,
        converter=npu.div.converter,
        composite=composite.div.kernel,
        decomposition=_decomposed,
        derivative=Div,
        vmap=_batched,
        sharding=_sharded,
        route=npu.div.route,
        cann_kernel=tables.DIV,
        replayable=True,
        dtypes=FLOAT_DTYPES,
        typical_call=lambda x: Call(x, x),
        samples=samples.samples,
        hard_cases=samples.hard_cases,
        reference=samples.reference,
    )
)
