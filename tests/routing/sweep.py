"""Replays the sweep: expressions in a few named tensors, recorded for each dtype and chip."""

from typing import NamedTuple

import torch

from .expressions import calls_of, routes_of, worst

SHAPES = {"odd": (3, 6), "large": (2048, 4096), "long": (2, 10**6), "tall": (200_000, 4)}


class Outcome(NamedTuple):
    expression: str
    dtype: str
    architecture: str
    form: str
    planned: str
    planned_wait: bool
    predicted: str
    waits: bool
    reason: str


def _tensors(dtype, form):
    rows, columns = SHAPES.get(form, (16, 32))
    device = "cpu" if rows * columns < 1000 else "meta"

    def make(dtype, *shape):
        return torch.zeros(shape, dtype=dtype, device=device)

    names = {name: make(dtype, rows, columns) for name in "xyz"}
    if form == "strided":
        names["x"] = make(dtype, columns, rows).t()
    return names | {
        "v": make(dtype, columns),
        "w": make(dtype, columns, columns),
        "s": make(dtype),
        "m": make(torch.bool, rows, columns),
        "j": make(torch.int64, rows, columns),
        "f": make(torch.float32, rows, columns),
        "i": make(torch.int64, rows),
    }


def outcomes(row):
    calls = {}
    for cell in row["cells"]:
        for form, planned in {"plain": cell["verdict"], **cell.get("differs", {})}.items():
            if form != "plain" and cell.get("undocumented"):
                continue  # Another form may call other functions, with other manuals.
            key = cell["dtype"], form
            if key not in calls:
                calls[key] = calls_of(row["call"], **_tensors(getattr(torch, key[0]), form))
            for architecture in cell["chips"].split():
                if not (routes := routes_of(architecture, calls[key])):
                    continue
                route = worst(routes)
                yield Outcome(
                    *(row["call"], cell["dtype"], architecture, form),
                    "unknown" if cell.get("undocumented") else planned,
                    cell.get("waits", False),
                    route.engine,
                    any(each.waits for each in routes),
                    route.reason,
                )
