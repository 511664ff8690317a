"""Give one tensor the derivative of another, and keep its bits.

The usual ``x + (value - x).detach()`` rounds twice, and turns an infinite ``x`` into NaN.
"""

from typing import Any

import torch
from torch import Tensor

from .._torch_private import constant_for_dynamo, func_transforms_active, functionalize_active
from ..composite.copying import as_constant


@constant_for_dynamo
def is_exporting() -> bool:
    """Run rather than traced, since the Dynamo of PyTorch 2.7 takes every compilation for one."""
    return torch.compiler.is_exporting()


def straight_through(caller: str, x: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    """The bits of ``value``, with the derivative of ``x`` where ``mask`` holds and 0 elsewhere."""
    result: Tensor
    if is_exporting():
        # Lowering keeps only the derivatives of arithmetic. Subtracting +0 changes no value, not
        # even -0, but only a finite x gives that zero: the others get no gradient.
        x = _masked(x, x.isfinite() if mask is None else x.isfinite() & mask)
        return as_constant(value) - (as_constant(x) - x)
    if not torch.compiler.is_compiling():
        if not func_transforms_active():
            result = _WithoutCopies.apply(x, value, mask)  # type: ignore[no-untyped-call]
            return result
        if functionalize_active():
            raise RuntimeError(
                f"{caller}: torch.func.functionalize is not supported, as it would drop "
                "the straight-through gradient. Use torch.compile or torch.export"
            )
    # Dynamo cannot trace a custom jvp, and nested forward-mode transforms do not see through one.
    # Plain ops suit both, at the price of two copies.
    result = torch.empty_like(value).copy_(_masked(x, mask))
    result.detach().copy_(value)
    return result


def _masked(tensor: Tensor, mask: Tensor | None) -> Tensor:
    return tensor if mask is None else tensor.where(mask, tensor.new_zeros(()))


class _WithoutCopies(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        ctx.mask = mask
        return value.detach()  # an input returned as it is could not be modified in place

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _masked(grad, ctx.mask), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: Tensor | None) -> Tensor:
        return _masked(tangent, ctx.mask).clone()  # so that x does not share the result's tangent
