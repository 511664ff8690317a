"""Recording the route that each call would take on a chip, wherever it really runs."""

import collections
import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

from . import chips, slow_paths
from .routes import Route
from .scopes import scoped


class Report(list[Route]):
    """The route of each call in an ``audit`` block, in order. Printing it gives a summary."""

    @property
    def slow(self) -> list[Route]:
        """The calls that leave the AI Core."""
        return [route for route in self if route.is_slow]

    def __str__(self) -> str:
        counts = collections.Counter(self)
        return "\n".join(f"{count} x {route}" for route, count in counts.items()) or "no calls"


class _Audit(NamedTuple):
    chip: chips.Chip
    strict: bool
    report: Report


_audits: ContextVar[tuple[_Audit, ...]] = ContextVar("audits", default=())
#: The open audits. Kernels call this on every call, so it is a built-in method and not a function.
active = _audits.get


@contextlib.contextmanager
def audit(soc: str, strict: bool = False) -> Iterator[Report]:
    """Record the route that each op called in a ``with`` block would take on an Ascend chip.

    The tensors may be on any device, ``"meta"`` included. The block covers this thread, with the
    compiled code and the backward passes that it runs. A call that raises is not recorded.

    Args:
        soc: a chip's name, such as ``"Ascend910B4"``.
        strict: whether a call that would leave the AI Core raises :class:`SlowPathError`.

    Example:
        >>> import torch, torch_cann_ops
        >>> with audit("Ascend910B4") as report:
        ...     _ = torch_cann_ops.argmin(torch.ones(3, dtype=torch.float64))
        >>> [route.engine for route in report]
        ['ai_cpu']
    """
    report = Report()
    with scoped(_audits, (*active(), _Audit(chips.named(soc), strict, report))):
        yield report


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Hide the calls that make up one op."""
    token = _audits.set(())
    try:
        yield
    finally:
        _audits.reset(token)


def observe(route_on: Callable[[chips.Chip], Route]) -> None:
    """Tell the open audits of a valid call."""
    refusal = None
    for chip, strict, report in active():
        route = route_on(chip)
        report.append(route)
        if strict and (route.is_slow or route.engine == "refused"):
            refusal = f"{slow_paths.describe(route, chip)} The audit is strict."
    if refusal:
        raise slow_paths.SlowPathError(refusal)
