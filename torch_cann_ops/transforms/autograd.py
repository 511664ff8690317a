"""The Autograd kernel, which applies an op's derivative formulas as PyTorch applies its own.

``torch.library.register_autograd`` has no forward mode, gives zeros under ``torch.func.jvp`` and
raises under ``torch.func.grad``.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor

from .. import _torch_private as private
from .._torch_private import PLAIN_CPU_KEYS, bits_of_keys, has_tangent, plain_has_tangent
from ..routing import auditing


class Derivative:
    """An op's formulas. They call differentiable ops, which gives the higher orders.

    Attributes:
        operands: how many of the op's leading arguments can have a gradient.
    """

    operands = 1

    @staticmethod
    def save(ctx: Any, result: Any, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        """Note on ``ctx`` what the formulas need, and return the tensors among it."""
        return ()

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        """Each operand's gradient. Some of the results' gradients may be None, but not all."""
        raise NotImplementedError

    @staticmethod
    def jvp(ctx: Any, saved: list[Tensor], *tangents: Any) -> Any:
        """The result's tangent. Some of the operands' tangents may be None, but not all."""
        raise NotImplementedError


class Constant(Derivative):
    """For an op whose results are not differentiable, as indices are not."""


class Refusal(Derivative):
    """For an op that has no derivative, though its results depend on its operands smoothly."""


def refusal(op: str, operands: int, advice: str = "") -> type[Refusal]:
    def refuse(*_: Any) -> NoReturn:
        problem = f"{op}: a derivative was asked for, but the op has none"
        raise NotImplementedError(f"{problem}. {advice}" if advice else problem)

    members = {"operands": operands, "backward": staticmethod(refuse), "jvp": staticmethod(refuse)}
    return type(op.title().replace("_", ""), (Refusal,), members)


def register(
    library: torch.library.Library,
    op: private.Op,
    formulas: type[Derivative] | None,
    cpu_kernel: Callable[..., Any] | None = None,
) -> None:
    """Differentiate ``op`` by ``formulas``, in reverse and in forward mode; without them, raise.

    ``cpu_kernel`` is called directly when the dispatcher has nothing else to do, since a second
    pass through it would double the cost of a small call.
    """
    if formulas is Constant:
        # This costs no Python. A composite form must pass through integers, which ends any history.
        library.impl(op, torch.library.fallthrough_kernel, "Autograd")
        return
    formulas = formulas or refusal(op.overloadpacket.__name__, len(private.tensor_arguments(op)))
    apply = _recorder(op, formulas)
    operands, is_grad_enabled, audits = formulas.operands, torch.is_grad_enabled, auditing.active

    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        is_plain = bits_of_keys(keys) == PLAIN_CPU_KEYS
        is_dual = plain_has_tangent if is_plain else has_tangent
        for operand in args[:operands]:
            if operand is None:
                break  # for the op's own check to refuse
            if (operand.requires_grad and is_grad_enabled()) or is_dual(operand):
                modes = is_grad_enabled(), private.is_forward_mode_enabled()
                with private.allow_single_level_functions():
                    result = apply(*args, kwargs, modes)
                return list(result) if isinstance(result, tuple) else result
        if cpu_kernel and is_plain and not audits():
            return cpu_kernel(*args, **kwargs)
        with private.below_autograd():
            return op(*args, **kwargs)

    library.impl(op, private.hide_from_dynamo(kernel), "Autograd", with_keyset=True)


def _recorder(op: private.Op, formulas: type[Derivative]) -> Callable[..., Any]:
    """A function that calls ``op`` and records the call for autograd."""

    def forward(ctx: Any, *inputs: Any) -> Any:
        *args, kwargs, (reverse_mode, forward_mode) = inputs
        # A Function turns both modes off, but the outer levels of torch.func still need them.
        with torch.set_grad_enabled(reverse_mode), private.set_forward_mode(forward_mode):
            with private.below_autograd():
                result = op(*args, **kwargs)
            saved = formulas.save(ctx, result, *args, **kwargs)
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)
        return tuple(result) if isinstance(result, list) else result

    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        given = any(grad is not None for grad in grads)
        results = formulas.backward(ctx, *grads) if given else ()
        return *results, *[None] * (len(ctx.needs_input_grad) - len(results))

    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        # With forward mode left off, an enclosing jvp would take this tangent for a constant.
        with private.set_forward_mode(True):
            saved: list[Any] = [x if x is None else private.primal_of(x) for x in ctx.saved_tensors]
            result = formulas.jvp(ctx, saved, *tangents[: formulas.operands])
        return tuple(result) if isinstance(result, list) else result

    methods = {method.__name__: staticmethod(method) for method in (forward, backward, jvp)}
    function: Any = type(f"Cann{formulas.__name__}", (private.SingleLevelFunction,), methods)
    return function.apply  # type: ignore[no-any-return]
