"""The routing tables as Markdown, for the manual and the command line."""

import collections
from collections.abc import Iterable, Iterator, Sequence

import torch

from ..explaining import typical_route
from ..registry import OPS, OpaqueOp, PlainOp
from ..routing import chips, tables
from ..routing.routes import Route, name_of

# What the tables show for the ops that take every dtype.
_COPIED = [
    getattr(torch, name)
    for name in (
        *("float32", "bfloat16", "float16", "float64", "float8_e4m3fn", "float8_e5m2"),
        *("bool", "int8", "uint8", "int16", "int32", "int64", "uint16", "uint32", "uint64"),
        *("complex64", "complex128"),
    )
]


def overview() -> str:
    """The engine of each op and dtype on every architecture, and CANN's own where that differs."""
    columns = [chips.named(soc) for soc in chips.EXAMPLES.values()]

    def cell(route: Route) -> str:
        engine = f"**{route.engine}**" if route.is_slow else route.engine
        return engine if route.native == route.engine else f"{engine} ({route.native})"

    found = ([typical_route(op, dtype, chip) for chip in columns] for op, dtype in _cases())
    rows = ((routes[0].op, routes[0].dtype, [*map(cell, routes)]) for routes in found)
    return _table([chip.architecture for chip in columns], rows)


def for_chip(chip: chips.Chip) -> str:
    """Every route on one chip: ``chips.named(soc)``, or ``npu.current_chip()``."""
    found = (typical_route(op, dtype, chip) for op, dtype in _cases())
    rows = ((r.op, r.dtype, [r.native, r.engine, r.entry_point or "", r.reason]) for r in found)
    return _table(["Native", "Engine", "Entry point", "Reason"], rows)


def _releases() -> str:
    """Which CANN the routes assume, and what an older one lacks."""
    newer = (
        f"`{kernel.entry_point}` first ships in CANN {kernel.since}; without it, its op takes "
        "another route."
        for kernel in tables.KERNELS
        if kernel.since
    )
    return "\n".join([f"The routes assume CANN {tables.CANN_RELEASE}.", *newer])


def _cases() -> Iterator[tuple[PlainOp | OpaqueOp, torch.dtype]]:
    return ((op, dtype) for _, op in sorted(OPS.items()) for dtype in op.dtypes or _COPIED)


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
    return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), "", _releases()])
