"""The manual's table of ops against features says what the tests show."""

from tests import ROOT
from tests.records import OPAQUE

from .test_decompositions import WITHOUT_ONNX

MANUAL = ROOT / "docs" / "pytorch.md"
# test_autograd.py and test_func.py hold these two kinds to their cells.
CONSTANT = {"argmin", "grouped_quant_max"}
REFUSING = {"grouped_dequant"}


def expected_row(record):
    """A "yes" comes from a test that runs on every record, or on every differentiable one."""
    (derivative,) = (
        *["yes"] * bool(record.differentiable),
        *["constant"] * (record.name in CONSTANT),
        *["raises"] * (record.name in REFUSING),
    )
    return {
        "Op": f"`{record.name}`",
        "`backward`": derivative,  # test_autograd.py
        "`torch.func`": derivative,  # test_func.py
        "`vmap`": "yes",  # test_vmap.py
        "Autocast, inference mode, checkpoints": "yes",  # test_autograd.py
        "DTensor": "yes",  # sharded.py
        "Lowers to ATen": "yes",  # test_decompositions.py
        "ONNX": "raises" if record.name in WITHOUT_ONNX else "yes",
    }


def test_the_table_has_each_op_and_what_its_tests_show():
    table = next(part for part in MANUAL.read_text().split("\n\n") if part.startswith("| Op |"))
    header, _, *rows = ([c.strip() for c in line.split("|")[1:-1]] for line in table.splitlines())
    assert [dict(zip(header, row, strict=True)) for row in rows] == [*map(expected_row, OPAQUE)]
