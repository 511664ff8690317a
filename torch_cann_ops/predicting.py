"""The route of a call of any op: PyTorch's, torch_npu's or ours."""

import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _torch_private as private
from . import registry
from .nested import tensors_in
from .routing.chips import Chip
from .routing.routes import Choice, Route

_NUMBERS = int, float, complex
_PLAIN_VALUES = *_NUMBERS, str, torch.dtype, torch.device, torch.layout, torch.memory_format

# A call with a longer list, such as an optimiser's, would take too many bytes to remember.
_MAX_REMEMBERED, _MAX_LIST = 2048, 16
_routes: dict[Hashable, Route | None] = {}

# What the real torch_npu calls for its own purposes.
_BOOKKEEPING = frozenset(
    f"npu::{name}"
    for name in """
    empty_with_format empty_with_swapped_memory get_npu_format get_storage_size npu_change_data_ptr
    unsafe_empty_with_format
    """.split()  # noqa: SIM905
)
_CASTS = frozenset({"npu::_npu_dtype_cast", "npu::_npu_dtype_cast_backward"})


def route(
    chip: Chip,
    op: private.Op,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    on_device: Callable[[Tensor], bool],
) -> Route | None:
    """Where the call would run, or None if it launches nothing. A bad call is left to its op."""
    with private.without_torch_function():
        if op.namespace == "aten":
            return _aten_route(chip, op, args, kwargs, on_device)
        name = op.name().partition(".")[0]
        if name in _CASTS:
            return _aten_route(chip, private.to_copy, args[:1], {"dtype": args[1]}, on_device)
        return None if name in _BOOKKEEPING else _fused_route(chip, name, args, kwargs)


def unknown(op: str, dtype: torch.dtype, reason: str | None = None) -> Route:
    reason = reason or f"The tables have no rule for {op}."
    return Route(op, dtype, "unknown", "unknown", None, reason)


def _aten_route(
    chip: Chip,
    op: private.Op,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    on_device: Callable[[Tensor], bool],
) -> Route | None:
    from .routing import aten  # It reads the tables.

    values = (*args, *kwargs.values())
    if any(isinstance(value, list) and len(value) > _MAX_LIST for value in values):
        return aten.route(chip, op, args, kwargs, on_device)
    key = chip, op, torch.get_default_dtype(), _outline(values, on_device), *kwargs
    with contextlib.suppress(KeyError):
        return _routes[key]
    if len(_routes) >= _MAX_REMEMBERED:
        _routes.clear()
    found = _routes[key] = aten.route(chip, op, args, kwargs, on_device)
    return found


def _fused_route(chip: Chip, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Route:
    namespace, _, bare = name.partition("::")
    has_rule = namespace == "cann" or (namespace == "npu" and bare in registry.TWINS)
    if namespace == "npu_twin":  # the emulated card's backward: (grads, needs, *forward's)
        name, args, has_rule = f"npu::{bare}", args[2:], True
    reason = None
    try:
        if has_rule and (found := registry.route_of(chip, name, args, kwargs)):
            return found
    except (RuntimeError, ValueError, TypeError, IndexError):
        reason = "No rule fits these arguments."
    dtype = next((x.dtype for x in tensors_in((args, kwargs))), torch.get_default_dtype())
    if namespace == "npu" and not has_rule and (found := _derivative_route(chip, name, dtype)):
        return found
    return unknown(name.removeprefix("cann::"), dtype, reason)


def _derivative_route(chip: Chip, name: str, dtype: torch.dtype) -> Route | None:
    """torch_npu's backward op for a twin takes other arguments, so only the dtype is checked."""
    forward = name.removeprefix("npu::").removesuffix("_backward").removesuffix("_grad")
    if not (twin := registry.TWINS.get(forward)) or not twin.card_derivative:
        return None
    found = Choice(chip, name, twin.cann_kernel, dtype).through_torch_npu({})
    return dataclasses.replace(found, entry_point=None) if found.engine == "ai_core" else None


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
