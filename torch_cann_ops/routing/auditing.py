"""The open audits, and how a call is reported to them."""

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

from ..reports.findings import FAILING
from . import chips, sites, slow_paths
from .routes import Route
from .scopes import scoped


class Report(list[Route]):
    """The route of each call in an ``audit`` block, in order. Printing it gives a summary."""

    @property
    def slow(self) -> list[Route]:
        """The calls that leave the AI Core."""
        return [route for route in self if route.is_slow]

    def __str__(self) -> str:
        counts = collections.Counter((route, route.site) for route in self)
        lines = (f"{count} x {route}{_remarks(route)}" for (route, _), count in counts.items())
        return "\n".join(lines) or "no calls"


class Audit(NamedTuple):
    chip: chips.Chip
    strict: bool
    all_ops: bool
    report: Report


_audits: ContextVar[tuple[Audit, ...]] = ContextVar("audits", default=())
#: The open audits. Kernels call this on every call, so it is a built-in method and not a function.
active = _audits.get


def opened(audit: Audit) -> contextlib.AbstractContextManager[None]:
    return scoped(_audits, (*active(), audit))


@contextlib.contextmanager
def paused(but: Iterable[Audit] = ()) -> Iterator[None]:
    """Hide the calls that make up one op."""
    token = _audits.set(tuple(but))
    try:
        yield
    finally:
        _audits.reset(token)


def observe(
    route_on: Callable[[chips.Chip], Route | None], audits: Iterable[Audit] | None = None
) -> None:
    """Tell the open audits of a call, or only some. One that launches nothing has no route."""
    refusal = None
    for chip, strict, _, report in active() if audits is None else audits:
        if (route := route_on(chip)) is None:
            continue
        if is_finding(route):
            route = dataclasses.replace(route, site=sites.caller())
        report.append(route)
        if strict and route.engine in FAILING:
            advice = slow_paths.suggestion(route)
            refusal = f"{slow_paths.describe(route, chip)}{advice} The audit is strict."
    if refusal:
        raise slow_paths.SlowPathError(refusal)


def is_finding(route: Route) -> bool:
    return route.waits or route.engine in FAILING or route.engine == "unknown"


def _remarks(route: Route) -> str:
    verb = "Waits" if route.waits else "Called"
    return (f" {verb} at {route.site}." if route.site else "") + slow_paths.suggestion(route)
