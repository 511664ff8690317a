"""The routing tables as Markdown, for the manual and the command line."""

import collections
from collections.abc import Iterable, Iterator, Sequence

import torch

from . import chips, tables
from .explaining import DTYPES, plain_route
from .routes import Route, name_of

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

    rows = (
        (op, dtype, [cell(plain_route(op, dtype, c)) for c in columns]) for op, dtype in _cases()
    )
    return _table([chip.architecture for chip in columns], rows)


def for_chip(chip: chips.Chip) -> str:
    """Every route on one chip: ``chips.named(soc)``, or ``npu.current_chip()``."""
    found = (plain_route(op, dtype, chip) for op, dtype in _cases())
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


def _cases() -> Iterator[tuple[str, torch.dtype]]:
    return ((op, dtype) for op, dtypes in DTYPES.items() for dtype in dtypes or _COPIED)


def _table(headings: Sequence[str], rows: Iterable[tuple[str, torch.dtype, list[str]]]) -> str:
    """The dtypes of an op whose cells agree share a line."""
    merged = collections.defaultdict(list)
    for op, dtype, cells in rows:
        merged[(op, *cells)].append(name_of(dtype))
    lines = [
        ["Op", "Dtypes", *headings],
        ["---"] * (len(headings) + 2),
        *([f"`{op}`", ", ".join(dtypes), *cells] for (op, *cells), dtypes in merged.items()),
    ]
    return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), "", _releases()])
