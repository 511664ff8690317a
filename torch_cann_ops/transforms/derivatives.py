"""The derivative of each op."""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from .. import cpu, meta
from .._torch_private import has_tangent, is_traced
from ..library import LIBRARY
from ..npu.aclnn import MAX_RANK  # the ATen ops in these formulas are held to it on an NPU
from . import autograd, tiles, traceable
from .autograd import Derivative

cann = torch.ops.cann


class BroadcastTo(Derivative):
    @staticmethod
    def save(ctx: Any, result: Tensor, x: Tensor, shape: Sequence[int]) -> tuple[()]:
        ctx.tile, ctx.shape = x.shape, result.shape
        return ()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor]:
        return (tiles.sum_for_gradient(grad, ctx.tile, grad.dtype),)

    @staticmethod
    def jvp(ctx: Any, saved: list[Tensor], tangent: Tensor) -> Any:
        return cann.broadcast_to.default(tangent, ctx.shape)


class SumTiles(Derivative):
    @staticmethod
    def save(ctx: Any, result: Tensor, x: Tensor, tile: Sequence[int], **_: bool) -> tuple[()]:
        ctx.tile, ctx.shape = tile, x.shape
        return ()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor]:
        return (tiles.repeat(grad, ctx.shape),)

    @staticmethod
    def jvp(ctx: Any, saved: list[Tensor], tangent: Tensor) -> Any:
        return tiles.sum_tiles(tangent, ctx.tile)


class SplitV(Derivative):
    """All three forms. The pieces' shapes tell the sizes, so a device is not read again."""

    @staticmethod
    def save(
        ctx: Any, pieces: list[Tensor], x: Tensor, sizes: Any, dim: int | Tensor = 0
    ) -> tuple[Tensor, ...]:
        ctx.shape, ctx.piece_shapes = x.shape, [piece.shape for piece in pieces]
        if not isinstance(dim, Tensor):
            ctx.dim = dim % x.dim()
        elif is_traced(x):
            ctx.dim = None
            return sizes, dim
        else:
            ctx.dim = _dim_of_split(x.shape, ctx.piece_shapes)
        return ()

    @staticmethod
    def backward(ctx: Any, *given: Tensor | None) -> tuple[Tensor]:
        like = next(grad for grad in given if grad is not None)
        grads = [
            like.new_zeros(shape) if grad is None else grad
            for grad, shape in zip(given, ctx.piece_shapes, strict=True)
        ]
        if ctx.dim is None:
            return (traceable.join(grads, ctx.shape, *ctx.saved_tensors),)
        if len(ctx.shape) <= MAX_RANK:
            return (torch.cat(grads, ctx.dim),)
        outer = math.prod(ctx.shape[: ctx.dim])
        rows = [grad.reshape(outer, math.prod(grad.shape[ctx.dim :])) for grad in grads]
        return (torch.cat(rows, 1).view(ctx.shape),)

    @staticmethod
    def jvp(ctx: Any, saved: list[Tensor], tangent: Tensor) -> Any:
        if ctx.dim is None:
            return cann.split_v_dynamic_dim.default(tangent, *saved)
        sizes = [shape[ctx.dim] for shape in ctx.piece_shapes]
        return cann.split_v.default(tangent, sizes, ctx.dim)


class Div(Derivative):
    operands = 2

    @staticmethod
    def save(
        ctx: Any, result: Tensor, x: Tensor, divisor: Tensor, out_dtype: torch.dtype | None = None
    ) -> tuple[Tensor, ...]:
        ctx.x_dtype, ctx.out_dtype, ctx.shape = x.dtype, result.dtype, x.shape
        ctx.wide = meta.div.compute_dtype(x, divisor)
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
            total = tiles.sum_for_gradient(terms, divisor.shape, divisor.dtype)
            grad_divisor = _multiply(total, -1.0)
        return grad_x, grad_divisor

    @staticmethod
    def jvp(ctx: Any, saved: list[Tensor], of_x: Tensor | None, of_divisor: Tensor | None) -> Any:
        divisor, *x = saved
        numerator = of_x
        if of_divisor is not None:
            quotient = cann.div.default(*x, divisor, out_dtype=ctx.wide)
            numerator = quotient * tiles.repeat(-of_divisor, ctx.shape).to(ctx.wide)
            numerator = numerator if of_x is None else numerator + of_x
        return cann.div.default(numerator, divisor, out_dtype=ctx.out_dtype)


class GroupedDequant(Derivative):
    """Refuses: a float8 gradient would underflow, and that of ``scale`` would leave out ``y``'s."""

    operands = 2

    @staticmethod
    def backward(*_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            "grouped_dequant: a derivative was asked for, but the op has none. Detach y and scale, "
            "or use grouped_fake_quant for a straight-through gradient"
        )

    jvp = backward


def _dim_of_split(shape: Sequence[int], piece_shapes: list[Sequence[int]]) -> int:
    """A dim along which the pieces join up to ``shape``."""
    totals = (sum(lengths) for lengths in zip(*piece_shapes, strict=True))
    return next(
        dim
        for dim, total in enumerate(totals)
        if total == shape[dim]
        and all([*piece[:dim], total, *piece[dim + 1 :]] == [*shape] for piece in piece_shapes)
    )


def _multiply(x: Tensor, factor: Tensor | float) -> Tensor:
    """``x * factor`` at any rank. ``factor`` is a number, or has the shape of ``x``."""
    if x.dim() <= MAX_RANK:
        return x * factor
    return (x.flatten() * (factor.flatten() if isinstance(factor, Tensor) else factor)).view(
        x.shape
    )


autograd.register(LIBRARY, cann.broadcast_to.default, BroadcastTo, cpu.broadcast_to.kernel)
autograd.register(LIBRARY, cann.split_v.default, SplitV, cpu.split_v.kernel)
autograd.register(LIBRARY, cann.split_v_dynamic.default, SplitV, cpu.split_v.dynamic_kernel)
autograd.register(LIBRARY, cann.split_v_dynamic_dim.default, SplitV, cpu.split_v.dynamic_kernel)
autograd.register(LIBRARY, cann.div.default, Div, cpu.div.kernel)
autograd.register(LIBRARY, cann.grouped_dequant.default, GroupedDequant, cpu.grouped_dequant.kernel)
autograd.register(tiles.LIBRARY, tiles.sum_tiles, SumTiles)

# These cost no Python. Their composite forms pass through integers, which ends any history.
LIBRARY.impl("argmin", torch.library.fallthrough_kernel, "Autograd")
LIBRARY.impl("grouped_quant_max", torch.library.fallthrough_kernel, "Autograd")
