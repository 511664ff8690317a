"""Every form of every op that has a rule gets a route, on every chip."""

import random
import re

import pytest
import torch

from torch_cann_ops._torch_private import op_names, overloads_of
from torch_cann_ops.routing import aten
from torch_cann_ops.routing.aten import planning, tables
from torch_cann_ops.routing.aten.schemas import schema_of

from .expressions import chip


def _forms(name):
    """The functional, in-place and ``out=`` overloads."""
    packets = (getattr(torch.ops.aten, name + suffix, None) for suffix in ("", "_"))
    return [op for packet in packets if packet for op in overloads_of(packet)]


def overloads_with_rules():
    names = {name.partition(".")[0] for name in planning.RULES}
    return [
        op
        for name in sorted(names)
        for op in _forms(name)
        if schema_of(op).has_kernels and planning.RULES.keys() & schema_of(op).rule_names
    ]


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
@pytest.mark.parametrize(
    ("architectures", "dtypes"),
    [
        (["910B", "310P"], [torch.float32, torch.int64]),
        pytest.param(tables.ARCHITECTURES, tables.KNOWN_DTYPES, marks=pytest.mark.exhaustive),
    ],
    ids=["common", "all"],
)
def test_every_rule_fits_every_form(architectures, dtypes):
    """A misspelt kernel or parameter would otherwise pass for "unknown"."""
    broken = {
        (str(op), found.reason)
        for op in overloads_with_rules()
        for architecture in architectures
        for dtype in dtypes
        if "No rule fits" in (found := aten.plain_route(chip(architecture), op, dtype)).reason
    }
    assert not broken


@pytest.mark.exhaustive
@pytest.mark.filterwarnings("ignore")
def test_every_aten_op_has_a_plain_route():
    """Following a composite on meta tensors must not crash the process."""
    names = {name.partition(".")[0] for name in op_names() if name.startswith("aten::")}
    packets = [getattr(torch.ops.aten, name.removeprefix("aten::")) for name in sorted(names)]
    engines = {aten.plain_route(chip("910B"), op, torch.float32).engine for op in packets}
    assert {"ai_core", "ai_cpu", "host", "unknown"} <= engines


def test_odd_arguments_never_raise():
    meta = torch.empty(2, 3, device="meta")
    values = [None, -9, 0.5, 1j, True, "sum", [], [None], [meta, 3], torch.int64, object()]
    values += [meta, meta.T, meta[0, 0], meta[:0], meta.to(torch.uint16), torch.eye(2).to_sparse()]
    choices = random.Random(0).choices
    engines = set()
    for op in overloads_with_rules():
        for count in (0, 1, len(schema_of(op).parameters), 20):
            found = aten.route(chip("910B"), op, choices(values, k=count), {}, torch.is_tensor)
            engines.add(found and found.engine)
    assert {"unknown", "ai_core"} <= engines


def test_every_row_names_its_source():
    rows = {**tables.ENTRY_POINTS, **{f"kernel {k}": row for k, row in tables.KERNELS.items()}}
    folder = re.compile(r"ops-(math|nn|cv|transformer)/\w+/\w+")
    assert not [name for name, row in rows.items() if not folder.fullmatch(row.source)]
