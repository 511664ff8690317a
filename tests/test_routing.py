"""`explain`, the tables behind it, and the manual's copy of them."""

import pytest
import torch

from tests import shared_data
from tests.generated import assert_current
from tests.processes import run_forked
from tests.records import OPAQUE, TWINS
from tests.tensors import ALL_DTYPES
from torch_cann_ops import explain
from torch_cann_ops.cli import support
from torch_cann_ops.routing import chips, tables

SOCS = list(chips.EXAMPLES.values())
CASES = [(op.name, dtype) for op in OPAQUE for dtype in op.facts.dtypes or ALL_DTYPES]


@pytest.mark.parametrize(
    ("architecture", "names"),
    [
        ("910", "910A 910B 910ProA 910ProB 910PremiumA"),
        ("310P", "310P1 310P3 310P7"),
        ("910B", "910B1 910B2C 910B4-1 910_9362 910_9392"),
        ("310B", "310B1 310B4"),
        ("950", "950PR_9599 950DT_9581 350_3501 910_9599"),
        ("960", "960DT_1 960PR_1"),
    ],
)
def test_names_that_cards_report(architecture, names):
    assert {chips.reported(f"Ascend{name}").architecture for name in names.split()} == {
        architecture
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("Ascend910B4", "910B,910b,ascend910b,ASCEND910B,Ascend 910B,Ascend910b,910b4, 910B4 "),
        (
            "Ascend910B4",
            "a2,Atlas A2,Atlas 800T A2,atlas 800i a2,Atlas 900 A2 PoD,Atlas-800T-A2",
        ),
        ("Ascend910B3", "910B3,ascend-910b3,Huawei Ascend 910B3"),
        ("Ascend910B4-1", "910b4-1"),
        ("Ascend910B2C", "910b2c"),
        ("Ascend910_9392", "A3,910C,Ascend 910c,Atlas 800T A3,910_93,ascend910_9392,910 9392"),
        ("Ascend310P3", "310P,310p3,Ascend310P,Atlas 300I Duo,Atlas 300V Pro"),
        ("Ascend310B1", "310B,Atlas 200I DK A2,Atlas 500 A2,Atlas 200I/500 A2"),
        ("Ascend950PR_9599", "950,950pr,Ascend950,910_95,A5,ascend950pr_9599"),
        ("Ascend950PR_957b", "Ascend950PR_957b,950 PR-957B"),
        ("Ascend910A", "910,910a,Ascend910"),
        ("Ascend910ProB", "910prob,Ascend 910 Pro B"),
        ("Ascend960", "960"),
    ],
)
def test_names_as_people_type_them(name, spellings):
    assert {chips.named(soc) for soc in spellings.split(",")} == {chips.reported(name)}


def test_the_name_of_a_first_generation_910_warns_as_an_argument():
    with pytest.warns(UserWarning, match="first-generation 910.*write '910B'") as seen:
        assert explain("div", torch.bfloat16, "Ascend910B").engine == "host"
    assert seen[0].filename == __file__
    assert explain("div", torch.bfloat16, "910B").engine == "ai_core"


@pytest.mark.parametrize("soc", ["", "Ascend", "H100", "A4", "310", "910D", "Atlas 800"])
def test_names_that_fit_nothing(soc):
    assert chips.find(soc) is None


@pytest.mark.parametrize(
    ("op", "dtype", "soc", "native", "engine", "entry_point", "carrier"),
    [
        ("argmin", "bfloat16", "910B4", "ai_core", "ai_core", "aclnnArgMin", "bfloat16"),
        ("argmin", "float64", "950PR", "ai_cpu", "ai_cpu", "aclnnArgMin", "float64"),
        ("argmin", "int16", "310P3", "ai_cpu", "ai_core", "aclnnArgMin", "float32"),
        # As float32, 2**24 + 1 would tie with 2**24.
        ("argmin", "int32", "310P3", "ai_cpu", "ai_cpu", "aclnnArgMin", "int32"),
        ("argmin", "int8", "910A", "ai_core", "ai_core", "aclnnArgMin", "float32"),
        ("argmin", "int16", "910A", "ai_core", "ai_cpu", "aclnnArgMin", "int16"),
        ("argmin", "bfloat16", "910A", "unsupported", "host", None, None),
        ("broadcast_to", "float32", "910B4", "ai_core", "ai_core", "aclnnInplaceCopy", "int32"),
        ("broadcast_to", "int16", "950PR", "ai_cpu", "ai_core", "aclnnInplaceCopy", "uint8"),
        ("split_v", "complex128", "910B4", "ai_cpu", "ai_core", "aclnnSplitWithSize", "int64"),
        ("split_v_dynamic", "int32", "910B4", "ai_cpu", "ai_core", "aclnnSplitWithSize", "uint8"),
        ("div", "float16", "910B4", "ai_core", "ai_core", "aclnnDiv", "float32"),
        ("div", "float16", "950PR", "ai_core", "ai_core", "aclnnDiv", "float16"),
        ("div", "bfloat16", "310P3", "unsupported", "host", None, None),
        ("grouped_quant_max", "bfloat16", "910B4", "unsupported", "composite", None, None),
        ("grouped_quant_max", "bfloat16", "960DT", "unsupported", "composite", None, None),
        ("grouped_quant_max", "float16", "310P3", "unsupported", "host", None, None),
        ("grouped_dequant", "uint8", "950PR", "unsupported", "composite", None, None),
    ],
)
def test_plain_cases(op, dtype, soc, native, engine, entry_point, carrier):
    route = explain(op, getattr(torch, dtype), f"Ascend{soc}")
    assert (route.native, route.engine, route.entry_point) == (native, engine, entry_point)
    assert route.carrier == (carrier and getattr(torch, carrier))


@pytest.mark.parametrize("soc", SOCS)
def test_copies_of_every_dtype_stay_on_the_ai_core(soc):
    for op in ("broadcast_to", "split_v"):
        assert {explain(op, dtype, soc).engine for dtype in ALL_DTYPES} == {"ai_core"}


def test_an_unknown_chip_warns_and_is_promised_no_more_than_any_other():
    worst_last = ["ai_core", "composite", "ai_cpu", "host"].index
    for op, dtype in CASES:
        with pytest.warns(UserWarning, match="does not know the chip 'Ascend999'"):
            route = explain(op, dtype, "Ascend999")
        known = [explain(op, dtype, soc).engine for soc in SOCS]
        assert route.engine == max(known, key=worst_last), route


def test_the_reason_says_where_the_manual_and_the_code_of_cann_disagree():
    assert "manual does not list" in explain("div", torch.float32, "Ascend310P3").reason
    assert "manual" not in explain("div", torch.float32, "Ascend910B4").reason


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("argmax", torch.int8, "Ascend910B4"), ValueError, "'argmax', but must be .*argmin, "),
        (("div", torch.int8, "Ascend910B4"), ValueError, "dtype is torch.int8, but div takes "),
        (("div", "float32", "Ascend910B4"), TypeError, "dtype is 'float32', but must be a torch"),
        (("div", torch.float32, 910), TypeError, "soc is 910, but must be a chip's name"),
    ],
)
def test_bad_questions(arguments, error, message):
    with pytest.raises(error, match=message):
        explain(*arguments)


def test_tables_conform_to_cann():
    ops = shared_data.load("routing.json")["ops"]
    numbers = {"910": 1001, "310P": 2002, "910B": 2201, "310B": 3002, "950": 3510, "960": 9201}
    for architecture, soc in chips.EXAMPLES.items():

        def cell(op, dtype, number=numbers[architecture]):
            return ops[op]["routes"][f"DAV_{number}"][str(dtype).removeprefix("torch.")]

        for op, dtype in CASES:
            if op in ops:
                assert explain(op, dtype, soc).native == cell(op, dtype)["route"], (op, dtype, soc)
        for dtype in (torch.uint8, torch.int8, torch.int16, torch.float16, torch.bfloat16):
            expected = cell("cast_to_float32", dtype)["route"]
            assert tables.CAST_TO_FLOAT32.core(architecture, dtype) == expected, (dtype, soc)
        for dtype in (torch.uint8, torch.int8, torch.int16, torch.int32):
            expected = cell("argmin", dtype)["casts"][0]["route"]
            assert tables.CAST_TO_INT64.core(architecture, dtype) == expected, (dtype, soc)


def test_the_manual_has_the_current_table():
    twins = tuple(f"| `{op.name}` " for op in TWINS)  # They have a page of their own.
    lines = (line for line in support.overview().splitlines() if not line.startswith(twins))
    assert_current("ascend.md", "\n".join(lines))


def test_the_table_of_one_chip_shows_what_its_cann_lacks():
    chip = chips.named("Ascend950PR")._replace(missing=frozenset(["aclnnGroupedQuantMax"]))
    (line,) = (line for line in support.for_chip(chip).splitlines() if "quant_max" in line)
    assert line == (
        "| `grouped_quant_max` | float32, bfloat16, float16 | ai_core | composite |  | The "
        "installed CANN lacks aclnnGroupedQuantMax, so it is built from ordinary AI Core ops. |"
    )


def test_routing_loads_neither_torch_npu_nor_cann_nor_a_compiler():
    script = """
import sys, torch, torch_cann_ops
from torch_cann_ops import audit, explain
explain("argmin", torch.float32, "Ascend910B4")
with audit("Ascend910B4") as report:
    torch_cann_ops.argmin(torch.ones(2))
assert len(report) == 1
assert not {"torch_npu", "sympy", "torch._dynamo"} & set(sys.modules)
assert torch_cann_ops.npu.symbols.find.cache_info().misses == 0
"""
    run_forked(script)
