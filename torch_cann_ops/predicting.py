"""The route of a call of any op: PyTorch's, torch_npu's or ours."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _torch_private as private
from . import registry
from .nested import tensors_in
from .routing.chips import Chip
from .routing.routes import Route

_PLAIN_VALUES = (
    int,
    float,
    complex,
    str,
    torch.dtype,
    torch.device,
    torch.layout,
    torch.memory_format,
)
_MAX_REMEMBERED = 2048
_routes: dict[Hashable, Route | None] = {}


def route(
    chip: Chip,
    op: private.Op,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    on_device: Callable[[Tensor], bool],
) -> Route | None:
    """Where the call would run, or None if it launches nothing. A bad call is left to its op."""
    with private.without_torch_function():  # A lazy module's parameter would refuse its shape.
        if op.namespace != "aten":
            return _fused_route(chip, op, args, kwargs)
        outline = _outline((*args, *kwargs.values()), on_device)
        key = chip, op, torch.get_default_dtype(), outline, *kwargs
        if (found := _routes.get(key, False)) is False:
            from .routing import aten  # It reads the tables.

            if len(_routes) >= _MAX_REMEMBERED:
                _routes.clear()
            found = _routes[key] = aten.route(chip, op, args, kwargs, on_device)
        return found


def unknown(op: str, dtype: torch.dtype, reason: str | None = None) -> Route:
    reason = reason or f"The tables have no rule for {op}."
    return Route(op, dtype, "unknown", "unknown", None, reason)


def _fused_route(
    chip: Chip, op: private.Op, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Route:
    name, reason = op.name().partition(".")[0], None
    # torch_npu's own backward ops are not twins: they take other arguments than ours.
    has_rule = op.namespace == "cann" or name.removeprefix("npu::") in registry.TWINS
    if op.namespace == "npu_twin":  # the emulated card's backward: (grads, needs, *forward's)
        name, args, has_rule = name.replace("npu_twin", "npu", 1), args[2:], True
    try:
        if has_rule and (found := registry.route_of(chip, name, args, kwargs)):
            return found
    except (RuntimeError, ValueError, TypeError, IndexError):
        reason = "No rule fits these arguments."
    dtypes = (tensor.dtype for tensor in tensors_in((args, kwargs)))
    return unknown(name.removeprefix("cann::"), next(dtypes, torch.get_default_dtype()), reason)


def _outline(value: Any, on_device: Callable[[Tensor], bool]) -> object:
    """All of an argument that can decide a route."""
    if isinstance(value, Tensor):
        if value.layout is not torch.strided or value.is_nested:
            return value.dtype, value.layout
        placed = on_device(value)
        pinned = not placed and value.is_pinned()
        return value.dtype, value.size(), value.stride(), value.device, placed, pinned
    if isinstance(value, (list, tuple)):
        return tuple([_outline(item, on_device) for item in value])
    if isinstance(value, _PLAIN_VALUES):
        return type(value), value  # 1, 1.0 and True are equal, and promote differently
    return type(value)
