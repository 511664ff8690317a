"""What happens when a call must leave the AI Core."""

import warnings

import torch

from . import settings
from .chips import Chip
from .routes import Route, name_of

_FATES = {
    "ai_cpu": "{} runs on the AI CPU",
    "host": "{} runs on the host, with copies",
    "refused": "this call in {} is refused",  # the dtype need not be the cause
}
_warned: set[tuple[str, torch.dtype]] = set()


class SlowPathWarning(UserWarning):
    """A call ran on the AI CPU or on the host."""


class SlowPathError(RuntimeError):
    """A call is slow or would be refused, and ``settings`` or ``audit`` forbids that."""


def describe(route: Route, chip: Chip) -> str:
    fate = _FATES[route.engine].format(name_of(route.dtype))
    return f"{route.op}: on {chip.name}, {fate}. {route.reason}"


def suggestion(route: Route) -> str:
    """The route's advice, to follow another sentence."""
    return f" {route.advice}" if route.advice else ""


def apply_policy(route: Route, chip: Chip) -> None:
    """Warn of a slow route, refuse it or let it pass, as the ``slow_path`` setting says."""
    policy = settings.current("slow_path")
    if policy == "error":
        raise SlowPathError(f"{describe(route, chip)} The slow_path setting is 'error'.")
    if policy == "warn" and (route.op, route.dtype) not in _warned:
        advice = "Set TORCH_CANN_OPS_SLOW_PATH to 'allow' to accept this, or 'error' to refuse it."
        warnings.warn(f"{describe(route, chip)} {advice}", SlowPathWarning, stacklevel=2)
        _warned.add((route.op, route.dtype))
