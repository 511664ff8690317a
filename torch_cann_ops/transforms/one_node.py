"""Recording a plain op as one node of the autograd graph, whose backward pass is one call too."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._torch_private import (
    Op,
    func_transforms_active,
    has_tangent,
    is_traced,
    with_autograd,
    writes_to_arguments,
)
from ..nested import map_tensors, tensors_in

Arguments = dict[str, Any]
#: Takes each result's gradient, whether each tensor argument needs one, and the arguments.
Backward = Callable[[Sequence[Tensor | None], Sequence[bool], Arguments], Sequence[Tensor]]


class _Slot:
    """Stands for a tensor that autograd keeps."""


def can_record(op: Op, tensors: Sequence[Tensor]) -> bool:
    """Whether the call has a backward pass, and needs nothing else of autograd."""
    return (
        torch.is_grad_enabled()
        and any(tensor.requires_grad for tensor in tensors)
        and not (writes_to_arguments(op) or func_transforms_active())
        and not any(is_traced(tensor) or has_tangent(tensor) for tensor in tensors)
    )


def record(
    forward: Callable[..., Any],
    backward: Backward,
    arguments: Arguments,
    differentiable: Collection[int] | None = None,
    repeat: Callable[[Any], Arguments] | None = None,
) -> Any:
    """``forward(**arguments)``, with one node that calls ``backward``.

    ``differentiable`` has positions among the results' tensors, and None stands for every floating
    one. ``repeat`` gives, from the results, the arguments that repeat a random draw.
    """
    results: list[Any] = []  # A Function returns only a flat tuple.

    def run(ctx: Any) -> list[Tensor]:
        results.append(result := forward(**arguments))
        ctx.run_backward = backward
        ctx.arguments = map_tensors(lambda _: _Slot(), arguments)
        ctx.arguments |= repeat(result) if repeat else {}
        tensors = tensors_in(result)
        if differentiable is not None:
            constant = (y for position, y in enumerate(tensors) if position not in differentiable)
            ctx.mark_non_differentiable(*constant)
        return tensors

    tensors = _Twin.apply(run, *tensors_in(arguments))  # type: ignore[no-untyped-call]
    return _with_tensors(results.pop(), tensors)


def vjp(
    definition: Callable[..., Any],
    grads: Sequence[Tensor | None],
    needs: Sequence[bool],
    arguments: Arguments,
) -> list[Tensor]:
    """The gradients that ``needs`` asks for, found by running the definition again."""
    create_graph = torch.is_grad_enabled()
    with with_autograd(), torch.enable_grad():
        # A view for each role, since one tensor may be passed twice.
        tensors = [
            (x.view_as(x) if create_graph else x.detach().requires_grad_()) if need else x.detach()
            for x, need in zip(tensors_in(arguments), needs, strict=True)
        ]
        results = tensors_in(definition(**_with_tensors(arguments, tensors)))
        used = [(y, g) for y, g in zip(results, grads, strict=True) if g is not None]
        used = [(y, g) for y, g in used if y.requires_grad]
        inputs = [x for x, need in zip(tensors, needs, strict=True) if need]
        found = torch.autograd.grad(
            [y for y, _ in used],
            inputs,
            [g for _, g in used],
            create_graph=create_graph,
            materialize_grads=True,
        )
    return [grad.contiguous() for grad in found]


class _Twin(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, run: Callable[[Any], list[Tensor]], *inputs: Tensor) -> Any:
        ctx.save_for_backward(*inputs)
        ctx.set_materialize_grads(False)
        return tuple(run(ctx))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        needs = ctx.needs_input_grad[1:]
        if all(grad is None for grad in grads):
            return (None,) * len(ctx.needs_input_grad)
        arguments = _with_tensors(ctx.arguments, ctx.saved_tensors, _Slot)
        found = iter(ctx.run_backward(grads, needs, arguments))
        return None, *(next(found) if need else None for need in needs)


def _with_tensors(value: Any, tensors: Iterable[Tensor], kind: type = Tensor) -> Any:
    """``value``, with its tensors or the slots for them replaced in order."""
    replacements = iter(tensors)
    return map_tensors(lambda _: next(replacements), value, kind)
