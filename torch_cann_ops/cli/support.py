"""The routing tables as Markdown, for the manual and the command line."""

import collections
from collections.abc import Iterable, Iterator, Sequence

import torch

from ..explaining import route_by_name
from ..registry import OPS
from ..routing import chips, tables
from ..routing.routes import Route, name_of

# What the tables show for the ops that may be given any dtype.
_DTYPES = [
    getattr(torch, name)
    for name in (
        *("float32", "bfloat16", "float16", "float64", "float8_e4m3fn", "float8_e5m2"),
        *("bool", "int8", "uint8", "int16", "int32", "int64", "uint16", "uint32", "uint64"),
        *("complex64", "complex128"),
    )
]


def overview(only: str | None = None) -> str:
    """The engine of each op and dtype on every architecture, and CANN's own where that differs.

    ``only`` is the full name of one op, which need not be ours.
    """
    columns = [chips.named(soc) for soc in chips.EXAMPLES.values()]

    def cell(route: Route) -> str:
        engine = f"**{route.engine}**" if route.is_slow else route.engine
        is_news = route.native != route.engine and "::" not in route.op
        return f"{engine} ({route.native})" if is_news else engine + _wait_of(route)

    found = [[route_by_name(op, dtype, chip) for chip in columns] for op, dtype in _cases(only)]
    rows = ((routes[0].op, routes[0].dtype, [*map(cell, routes)]) for routes in found)
    return f"{_table([chip.architecture for chip in columns], rows)}\n\n{_releases(only)}"


def for_chip(chip: chips.Chip, only: str | None = None) -> str:
    """Every route on one chip: ``chips.named(soc)``, or ``npu.current_chip()``."""
    found = [route_by_name(op, dtype, chip) for op, dtype in _cases(only)]
    rows = (
        (r.op, r.dtype, [r.native, r.engine + _wait_of(r), r.entry_point or "", r.reason])
        for r in found
    )
    table = _table(["Native", "Engine", "Entry point", "Reason"], rows)
    return "\n\n".join([table, *_advice(found), _releases(only)])


def _wait_of(route: Route) -> str:
    """The host route always waits."""
    return ", waits" * (route.waits and route.engine != "host")


def _advice(routes: Iterable[Route]) -> list[str]:
    dtypes = collections.defaultdict(list)
    for route in routes:
        if route.advice:
            dtypes[route.advice].append(name_of(route.dtype))
    return [f"For {', '.join(names)}: {advice}" for advice, names in dtypes.items()]


def _releases(only: str | None) -> str:
    """Which CANN the routes assume, and what an older one lacks."""
    newer = (
        f"`{kernel.entry_point}` first ships in CANN {kernel.since}; without it, its op takes "
        "another route."
        for kernel in tables.KERNELS
        if kernel.since and (only is None or (only in OPS and OPS[only].cann_kernel is kernel))
    )
    return "\n".join([f"The routes assume CANN {tables.CANN_RELEASE}.", *newer])


def _cases(only: str | None) -> Iterator[tuple[str, torch.dtype]]:
    for name in [only] if only else sorted(OPS):
        taken = OPS[name].dtypes if name in OPS else None
        yield from ((name, dtype) for dtype in taken or _DTYPES)


def _table(headings: Sequence[str], rows: Iterable[tuple[str, torch.dtype, list[str]]]) -> str:
    """The dtypes of an op whose cells agree share a line, as do ops whose routes have one name."""
    merged: dict[tuple[str, ...], dict[str, None]] = collections.defaultdict(dict)
    for op, dtype, cells in rows:
        merged[(op, *cells)][name_of(dtype)] = None
    lines = [
        ["Op", "Dtypes", *headings],
        ["---"] * (len(headings) + 2),
        *([f"`{op}`", ", ".join(dtypes), *cells] for (op, *cells), dtypes in merged.items()),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
