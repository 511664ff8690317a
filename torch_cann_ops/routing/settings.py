"""Run-time settings: environment variables, and a context manager that overrides them."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, Literal

from .scopes import scoped

SlowPath = Literal["warn", "allow", "error"]

_SWITCH = {
    **dict.fromkeys(("0", "false", "no", "off"), False),
    **dict.fromkeys(("1", "true", "yes", "on"), True),
}
# For each setting, what its variable may say and what that means; the default first.
_CHOICES: dict[str, dict[str, Any]] = {
    "slow_path": {"warn": "warn", "allow": "allow", "error": "error"},
    "check_values": _SWITCH,
    "direct_launch": _SWITCH,
}
_overrides: ContextVar[Mapping[str, Any]] = ContextVar("settings", default=MappingProxyType({}))


def current(name: Literal["slow_path", "check_values", "direct_launch"]) -> Any:
    """The value of a setting for this thread."""
    if name in (overrides := _overrides.get()):
        return overrides[name]
    choices, variable = _CHOICES[name], f"TORCH_CANN_OPS_{name.upper()}"
    text = os.environ.get(variable, "")
    word = text.strip().lower() or next(iter(choices))
    if word not in choices:
        raise ValueError(f"{variable} is {text!r}, but must be one of {', '.join(choices)}")
    return choices[word]


@contextlib.contextmanager
def settings(
    *, slow_path: SlowPath | None = None, check_values: bool | None = None
) -> Iterator[None]:
    """Override the environment's settings inside a ``with`` block.

    The block covers this thread, and the backward passes that it starts.

    Args:
        slow_path: what a call does when it must run on the AI CPU or on the host: ``"warn"`` (once
            for each op and dtype), ``"allow"`` or ``"error"``. Overrides
            ``TORCH_CANN_OPS_SLOW_PATH``.
        check_values: whether to check a ``group_list`` that is on a device, which stalls the
            stream. Overrides ``TORCH_CANN_OPS_CHECK_VALUES``.
    """
    given = {"slow_path": slow_path, "check_values": check_values}
    changes = {name: _parse(name, value) for name, value in given.items() if value is not None}
    with scoped(_overrides, {**_overrides.get(), **changes}):
        yield


def _parse(name: str, value: object) -> Any:
    """An argument of :func:`settings`, which may be spelled like its variable."""
    choices = _CHOICES[name]
    meant = choices.get(value.strip().lower()) if isinstance(value, str) else value
    allowed = [*dict.fromkeys(choices.values())]
    if meant not in allowed:
        raise ValueError(f"settings: {name} is {value!r}, but must be one of {allowed}")
    return meant
