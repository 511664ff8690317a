"""The tensors among an op's arguments or results, which may be in lists, tuples and dicts."""

from collections.abc import Callable
from typing import Any

from torch import Tensor


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, dict):
        value = [*value.values()]
    if not isinstance(value, list | tuple):
        return []
    return [tensor for item in value if item is not None for tensor in tensors_in(item)]


def map_tensors(function: Callable[[Any], Any], value: Any, kind: type = Tensor) -> Any:
    """``value`` with each tensor, or each of another ``kind``, replaced by ``function`` of it."""
    if isinstance(value, kind):
        return function(value)
    if isinstance(value, dict):
        return {key: map_tensors(function, item, kind) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_tensors(function, item, kind) for item in value)
    return value
