"""Building nodes for the Graph Engine (GE), which ``torch.compile(backend="npu")`` compiles for.

That back end, torchair, asks each op's converter for nodes. A converter takes the op's arguments,
which have passed its check, with a node in place of each tensor and of each list of symbolic sizes.
torchair is imported only once it calls one.
"""

import importlib
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import torch

from . import _torch_npu_private, aclnn

#: A ``torchair.ge.Tensor``. One that stands for an op's argument has its fake tensor as ``meta``.
Node: TypeAlias = Any


def register_converter(op: Any, converter: Callable[..., Any] | None) -> None:
    """Give torchair an op overload's converter. For None it gets one that refuses, by name."""

    def refusal(*_: Any, **__: Any) -> NoReturn:
        _refuse_op(op)

    _torch_npu_private.set_converter(op, converter or refusal)


def refusing_early(op: Any, rule: Callable[..., Any]) -> Callable[..., Any]:
    """The Meta rule of an op whose sizes depend on its data, which therefore has no converter.

    torchair runs the rule first, and fails on such a size before it asks for a converter.
    """

    def run(*args: Any, **kwargs: Any) -> Any:
        if _torch_npu_private.is_building_ge_graph():
            _refuse_op(op)
        return rule(*args, **kwargs)

    return run


def refuse(op: str, cause: str) -> NoReturn:
    raise NotImplementedError(
        f'{op}: {cause}, so torchair (backend="npu") cannot compile this call. Use '
        'backend="npugraph_ex", or keep the call out of the graph'
    )


def node(
    op_type: str,
    inputs: dict[str, Node],
    outputs: Sequence[str | tuple[str, int]] = ("y",),
    **attributes: int | str | list[int] | torch.dtype,
) -> Node:
    """The output or outputs of a new node. ``inputs`` are in the order of the op's prototype."""
    attrs = {name: _attribute(value) for name, value in attributes.items()}
    return _api().custom_op(op_type, inputs=inputs, outputs=[*outputs], attrs=attrs)


def constant(value: float | Sequence[float], dtype: torch.dtype) -> Node:
    return _api().Const(value, dtype=aclnn.DTYPES[dtype])


def integers(value: int | Sequence[int | Node] | Node) -> Node:
    """A number or a list of them, any of which may be a node, as one int64 node."""
    if not isinstance(value, int | Sequence):
        return value
    if isinstance(value, int) or all(isinstance(item, int) for item in value):
        return constant(value, torch.int64)
    return node("Pack", {"x": [*map(integers, value)]}, axis=0, N=len(value))


def size(x: Node, dim: int) -> Node:
    """The length that a dim of an argument has when the graph runs."""
    if isinstance(length := x.meta.shape[dim], int):
        return integers(length)
    shape = node("Shape", {"x": x}, dtype=aclnn.DTYPES[torch.int64])
    return node("Gather", {"x": shape, "indices": integers(dim % x.meta.dim())})


def cast(x: Node, source: torch.dtype, target: torch.dtype) -> Node:
    return x if source == target else node("Cast", {"x": x}, dst_type=aclnn.DTYPES[target])


def _refuse_op(op: Any) -> NoReturn:
    refuse(op.name().removeprefix("cann::"), "GE has no such op")


def _attribute(value: int | str | list[int] | torch.dtype) -> Any:
    attr = _api().attr
    if isinstance(value, torch.dtype):
        return attr.DataType(aclnn.DTYPES[value])
    return {int: attr.Int, str: attr.Str, list: attr.ListInt}[type(value)](value)


def _api() -> Any:
    return importlib.import_module("torchair.ge")
