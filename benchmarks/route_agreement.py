"""How often the route tables agree with what CANN's host code planned for recorded calls.

    python -m benchmarks.route_agreement CALLS.json [--held-out]

Each row of the file has a ``call`` such as ``aten.add.Tensor(T(int64, [5]), 2)``, ``model`` if a
model made it, and ``cells`` that give the ``verdict`` on some ``chips``. The tables were written
from four fifths of the rows. ``--held-out`` scores the other fifth, so do not mend rules by it.
"""

import argparse
import ast
import json
import random
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch

from torch_cann_ops.routing import aten
from torch_cann_ops.routing.chips import Chip
from torch_cann_ops.routing.routes import Route

SEED = 18
CHIPS = ("910B", "950", "310P")
FLAGGED = ("ai_cpu", "host", "refused")

Row = dict[str, Any]


class Outcome(NamedTuple):
    call: str
    from_model: bool
    planned: str
    route: Route | None

    @property
    def predicted(self) -> str:
        return self.route.engine if self.route else "unknown"


def split(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """The rows that the tables were written from, and those that were held out."""
    held_out = set(random.Random(SEED).sample(range(len(rows)), len(rows) // 5))
    return (
        [row for number, row in enumerate(rows) if number not in held_out],
        [row for number, row in enumerate(rows) if number in held_out],
    )


def _tensor(dtype: torch.dtype, shape: list[int], strides: list[int] | None = None) -> torch.Tensor:
    if strides is None:
        return torch.empty(shape, dtype=dtype, device="meta")
    return torch.empty_strided(shape, strides, dtype=dtype, device="meta")


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Call):
        return _tensor(*map(_value, node.args))
    if isinstance(node, (ast.List, ast.Tuple)):
        return [_value(item) for item in node.elts]
    if isinstance(node, ast.UnaryOp):
        return -_value(node.operand)
    if isinstance(node, ast.Name):
        return torch.device("meta") if node.id == "device" else getattr(torch, node.id)
    return ast.literal_eval(node)


def parse(call: str) -> tuple[Any, list[Any], dict[str, Any]]:
    """The op and its arguments, with meta tensors."""
    name, _, arguments = call.partition("(")
    _, packet, overload = name.split(".")
    node = ast.parse(f"op({arguments}", mode="eval").body
    assert isinstance(node, ast.Call)
    kwargs = {str(keyword.arg): _value(keyword.value) for keyword in node.keywords}
    return getattr(getattr(torch.ops.aten, packet), overload), list(map(_value, node.args)), kwargs


def outcomes(rows: list[Row], architecture: str) -> Iterator[Outcome]:
    chip = Chip(f"Ascend{architecture}", architecture)
    for row in rows:
        for cell in row["cells"]:
            if architecture in cell["chips"].split():
                route = aten.route(chip, *parse(row["call"]), lambda tensor: True)
                yield Outcome(row["call"], row.get("model", False), cell["verdict"], route)


def measures(results: list[Outcome]) -> dict[str, tuple[int, int]]:
    """Each measure as a count, and what it is out of."""
    given = [each for each in results if each.predicted != "unknown"]
    models = [each for each in results if each.from_model]
    samples = [each for each in results if not each.from_model]
    slow = [each for each in results if each.planned in FLAGGED]
    counts = {
        "Right, where a verdict is given": [each.predicted == each.planned for each in given],
        "Calls from models that get a verdict": [each.predicted != "unknown" for each in models],
        "Op samples that get a verdict": [each.predicted != "unknown" for each in samples],
        "Slow or refused calls that are flagged": [each.predicted in FLAGGED for each in slow],
        "Calls from models that are wrongly refused": [
            each.predicted == "refused" != each.planned for each in models
        ],
    }
    return {name: (sum(hits), len(hits)) for name, hits in counts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", type=Path)
    parser.add_argument("--held-out", action="store_true")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "ComplexHalf support is experimental")
    rows = split(json.loads(options.calls.read_text()))[options.held_out]
    columns = [measures(list(outcomes(rows, chip))) for chip in CHIPS]
    print("| |", " | ".join(CHIPS), "|\n" + "|---" * (len(CHIPS) + 1) + "|")
    for name in columns[0]:
        cells = (column[name] for column in columns)
        print(f"| {name} |", " | ".join(f"{n} of {of} ({n / of:.1%})" for n, of in cells), "|")


if __name__ == "__main__":
    main()
