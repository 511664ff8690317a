"""`selftest` passes on right kernels, and fails on wrong ones."""

import os
import re
import signal
import sys

import pytest
import torch

from tests import standin
from tests.processes import run_interpreter
from tests.records import BY_NAME, OPAQUE
from tests.tensors import as_list
from torch_cann_ops import registry
from torch_cann_ops.cli import cases, checks, report, selftest
from torch_cann_ops.cpu import native
from torch_cann_ops.explaining import typical_route
from torch_cann_ops.npu import aclnn, current_chip
from torch_cann_ops.routing import tables
from torch_cann_ops.samples.div import SUBNORMALS
from torch_cann_ops.samples.grouped_quant_max import NONFINITE_AMAX
from torch_cann_ops.transforms import autograd

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def every_trial():
    return cases.every_trial()


@pytest.fixture
def select(every_trial, monkeypatch):
    """The checks on a device whose names match, without making the cases again."""
    monkeypatch.setattr(cases, "every_trial", lambda: every_trial)
    return lambda device, pattern: named(checks.for_device(torch.device(device)), pattern)


def named(found, pattern):
    return [check for check in found if re.match(pattern, check.label.name)]


def test_passes_on_the_cpu_without_numpy_or_tqdm(tmp_path):
    for name in ("numpy", "tqdm"):
        (tmp_path / f"{name}.py").write_text("raise ModuleNotFoundError(name=__name__)")
    done = run_interpreter("-m", "torch_cann_ops", "selftest", PYTHONPATH=str(tmp_path))
    assert re.search(r"PASSED: 0 of \d{3,} cases failed on cpu\n$", done.stdout)
    assert re.search(r"^\[1/\d+\] baseline", done.stderr, re.MULTILINE)
    each = ", ".join(rf"{name}.* \d+/\d+" for name in (*native.instruction_sets(), "composite"))
    for record in OPAQUE:
        assert re.search(f"  {record} +{each}", done.stdout)
    assert re.search(r"  rms_norm +composite \d+/", done.stdout)


def test_a_change_in_pytorchs_internals_fails(select, monkeypatch):
    (check,) = select("cpu", "jvp")
    assert check.run().status == "passed"
    monkeypatch.setattr(autograd, "has_tangent", lambda _: False)
    assert check.run().status == "failed"


def test_cases_cover_every_dtype_of_every_op(every_trial):
    for op in registry.OPS.values():
        covered = {trial.dtype for trial in every_trial if trial.op is op}
        if isinstance(op, registry.PlainOp):  # It is run for the sake of a card.
            assert covered >= set().union(*op.cann_kernel.accepted.values()), op.name
        else:
            assert covered >= set(op.dtypes) if op.dtypes else len(covered) >= 17


@pytest.mark.parametrize("record", [*OPAQUE, BY_NAME["rms_norm"]], ids=str)
def test_one_wrong_element_in_the_last_output_fails(record, every_trial):
    def wrong(*args, **kwargs):
        result = record.op(*args, **kwargs)
        as_list(result)[-1].view(-1).view(torch.uint8)[0] ^= 1 if record.is_opaque else 0x80
        return result

    trial = next(trial for trial in every_trial if trial.op is record.facts)
    assert checks._compare(trial, CPU).status == "passed"
    assert re.match(r"output \d: 1 of \d+ elements", checks._compare(trial, CPU, wrong).detail)


def with_planted_faults(device):
    """The baseline kernels crash, raise and write nothing. It runs in the worker."""
    baseline = native.load("baseline")
    baseline.argmin = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    baseline.div = lambda *_: 1 / 0
    baseline.broadcast_to = lambda *_: None
    pattern = "argmin of int8: rows|broadcast_to of float32: large|div of float32: beyond"
    return named(checks.for_device(device), pattern)


def test_planted_faults_are_reported_and_stop_nothing(capsys):
    assert selftest.run("cpu", with_planted_faults) == 1
    output = capsys.readouterr().out
    assert re.search(r"argmin of int8: rows \[baseline.*\n +the process crashed", output)
    assert re.search(r"div of float32: beyond .* \[baseline.*\n +ZeroDivisionError", output)
    assert re.search(r"broadcast_to of float32: large \[baseline.*\n.* \(0x[aA]5[aA]5", output)
    assert f"FAILED: 3 of {3 * len(native.instruction_sets()) + 3} cases" in output


def test_a_device_that_cannot_be_used_is_not_a_pass(capsys):
    assert selftest.run("abacus") == 2
    last = capsys.readouterr().out.splitlines()[-1]
    assert last.startswith("INCOMPLETE")
    assert "cannot use the device 'abacus'" in last


@pytest.mark.standin
def test_passes_on_the_stand_in(select):
    # The stand-in has a kernel for one twin only.
    played = [*map(str, OPAQUE), "rms_norm"]
    found = [check for check in select("npu", "") if check.label.op in (*played, None)]
    results = [(check.label, outcome_of(check)) for check in found]
    output = report.describe(results)
    assert not report.failures(results), output
    chip = current_chip()
    is_950 = chip.architecture == "950"
    for question in (SUBNORMALS.text, NONFINITE_AMAX.text):
        assert (f"{question} No" in output) == is_950
    assert output.count("as the manual expects of this chip") == 2 * is_950
    assert f"run on this chip? {'Yes' if is_950 else 'It raised'}" in output
    assert ("aclnnSplitWithSize work on this chip" in output) == (
        chip.architecture in ("310P", "310B")
    )
    taken = {(label.name.split(":")[0], outcome.route) for label, outcome in results}
    for op in map(registry.OPS.get, played):
        for dtype in op.dtypes or ():
            name = f"{op.name} of {dtype}".replace("torch.", "")
            engine = typical_route(op, dtype, chip).engine
            assert ((name, engine) in taken) == (engine != "refused")


def outcome_of(check):
    try:
        return check.run()
    except RuntimeError as error:
        return checks.Outcome("failed", str(error))


@pytest.mark.standin
def test_flushed_subnormals_are_excused_on_the_950_alone(select, monkeypatch):
    launch = aclnn.launch

    def zeros(op, function, *arguments):
        launch(op, function, *arguments)
        arguments[-1][0].zero_()

    monkeypatch.setattr(aclnn, "launch", zeros)
    ordinary, subnormal = select("npu", "div of float32: (transposed|subnormals)")
    excused = current_chip().architecture in tables.FLUSHES_SUBNORMALS
    assert ordinary.run().status == "failed"
    assert subnormal.run().status == ("finding" if excused else "failed")


@pytest.mark.standin
@pytest.mark.played_as("Ascend950")
def test_an_older_release_may_refuse_a_twins_call_but_not_get_it_wrong(select, monkeypatch):
    def status(name):
        return outcome_of(select("npu", f"{name} of float32")[0]).status

    assert status("swiglu") == "failed"  # the stand-in has no such function
    monkeypatch.setitem(vars(registry.OPS["swiglu"]), "torch_npu_op", "npu_not_there_yet")
    assert status("swiglu") == "open"
    assert status("geglu") == "failed"
    monkeypatch.setattr(sys.modules["torch_npu"].utils, "get_cann_version", lambda: "8.3.RC1")
    assert status("geglu") == "open"
    assert status("rms_norm") == "passed"
    monkeypatch.setattr(cases.Trial, "mismatch", lambda *_: "it differs")
    assert status("rms_norm") == "failed"


@pytest.mark.standin
@pytest.mark.played_as("Ascend950")
def test_a_twin_that_the_manual_omits_for_the_chip_is_a_question(select):
    results = [(check.label, check.run()) for check in select("npu", "interleave_rope")]
    assert {label.name.split()[2] for label, _ in results} == {"float16:", "bfloat16:"}
    assert not report.failures(results)
    count = len(results)
    assert f"manual omits? No, in {count} of {count} cases:" in report.describe(results)


def with_a_failing_launch(device):
    first, second = named(checks.for_device(device), "argmin of float32: (rows|9 dims)")

    def fail():
        with standin.inject_failure("aclnnArgMin", phase=2):
            return first.run()

    return [first._replace(run=fail), second]


@pytest.mark.standin
@pytest.mark.played_as("Ascend910B")
@pytest.mark.exhaustive
def test_a_launch_that_wrecks_the_queue_fails_one_case(capsys):
    assert selftest.run("npu", with_a_failing_launch) == 1
    output = capsys.readouterr().out
    assert f"chip        {standin.soc()}" in output
    assert "injected" in output
    assert "FAILED: 1 of 2 cases" in output
