"""torch_npu's fused ops on the device. Each is its twin, held to what the card does."""

import functools
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from .. import _torch_private as private
from ..nested import tensors_in
from ..registry import TWINS, PlainOp
from ..routing.chips import Chip
from ..transforms import one_node
from . import _native

_public = torch.library.Library("npu", "FRAGMENT")
# The functions that are given CPU views. An op in `npu` must refuse CPU tensors, as torch_npu's do.
_on_host = torch.library.Library("npu_twin", "DEF")


def register(chip: Chip) -> None:
    for op in TWINS.values():
        for schema in (op.schema, *op.overloads):
            _register_overload(op, schema.replace(f"cann::{op.name}", op.torch_npu_op, 1), chip)
        if op.card_derivative:
            _register_backward(op, chip)


def _register_overload(op: PlainOp, schema: str, chip: Chip) -> None:
    definition = op.definition_on(chip)

    @private.hide_from_dynamo
    def compute(*args: Any, **kwargs: Any) -> Any:
        return op.compute(definition, op.bind(args, kwargs))

    @private.hide_from_dynamo
    def compute_with_dropout(*args: Any, **kwargs: Any) -> Any:
        arguments = op.bind(args, kwargs)
        if arguments["keep_prob"] < 1:
            arguments["seed"], arguments["offset"] = _draw_seed(op), 0
        return op.compute(definition, arguments)

    name = schema.partition("(")[0]
    _public.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    _on_host.define(schema)
    _on_host.impl(name, compute_with_dropout if op.repeat else compute, "CPU")
    _public.impl(name, compute, "Meta")
    _native.register_kernel(f"npu::{name}", substitute=f"npu_twin::{name}")
    if op.in_place and op.name.endswith("_"):
        # PyTorch functionalises by itself only an op that returns none of its arguments.
        _public.impl(name, functools.partial(_on_a_copy, name.removesuffix("_")), "Functionalize")
    if not op.in_place:
        packet, overload = getattr(torch.ops.npu, op.torch_npu_op), name.partition(".")[2]
        kernel = functools.partial(_differentiate, op, getattr(packet, overload or "default"))
        _public.impl(name, kernel, "AutogradPrivateUse1")


def _draw_seed(op: PlainOp) -> int:
    """From the device's generator. torch_npu does so even when the caller gives a seed."""
    if _native.is_capturing():
        raise RuntimeError(
            f"{op.torch_npu_op}: keep_prob is below 1, but a graph cannot capture the op's dropout"
        )
    return int(torch.randint(1, 2**62, (), generator=_native.host_generator(), device="cpu"))


def _on_a_copy(out_of_place: str, input: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
    return input.copy_(getattr(torch.ops.npu, out_of_place)(input, *args, **kwargs))


def _register_backward(op: PlainOp, chip: Chip) -> None:
    """An op of its own, so that it is one call. It is not in ``npu``, where the schema differs."""
    forward = functools.partial(op.compute, op.definition_on(chip))

    @private.hide_from_dynamo
    def compute(grads: list[Any], needs: list[bool], *args: Any, **kwargs: Any) -> list[Tensor]:
        with torch.no_grad():
            return one_node.vjp(lambda **given: forward(given), grads, needs, op.bind(args, kwargs))

    def allocate(grads: list[Any], needs: list[bool], *args: Any, **kwargs: Any) -> list[Tensor]:
        tensors = tensors_in(op.bind(args, kwargs))
        return [x.new_empty(x.shape) for x, need in zip(tensors, needs, strict=True) if need]

    parameters = op.schema.partition("(")[2].rpartition(") -> ")[0]
    schema = f"{op.torch_npu_op}_backward(Tensor?[] grads, bool[] needs, {parameters}) -> Tensor[]"
    name = _on_host.define(schema)
    _on_host.impl(name, compute, "CPU")
    _on_host.impl(name, allocate, "Meta")
    _native.register_kernel(f"npu_twin::{name}")


@private.hide_from_dynamo
def _differentiate(op: PlainOp, overload: private.Op, /, *args: Any, **kwargs: Any) -> Any:
    def forward(*args: Any, **kwargs: Any) -> Any:
        with private.below_autograd():
            return overload(*args, **kwargs)

    def backward(grads: Sequence[Any], needs: Sequence[bool], given: dict[str, Any]) -> Any:
        return getattr(torch.ops.npu_twin, f"{op.torch_npu_op}_backward")(grads, needs, **given)

    def refuse(*_: object) -> NoReturn:
        raise RuntimeError(
            f"{op.torch_npu_op}: its gradient is not implemented, since torch_npu has no derivative"
        )

    tensors = tensors_in((args, kwargs))
    needs_node = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    if "out" in kwargs or not (needs_node or any(map(private.has_tangent, tensors))):
        return forward(*args, **kwargs)
    arguments = {**private.defaults_of(overload), **dict(zip(op.defaults, args, strict=False))}
    arguments |= kwargs
    if not op.card_derivative:
        return one_node.record(forward, refuse, arguments)
    for name in op.card_constants:
        if needs_node and arguments[name] is not None and arguments[name].requires_grad:
            raise RuntimeError(
                f"{op.torch_npu_op}: {name} requires grad, but the op is not differentiable with "
                f"respect to argument '{name}' in torch_npu. Pass {name}.detach()"
            )
    return one_node.record(forward, backward, arguments, op.card_derivative, op.repeat)
