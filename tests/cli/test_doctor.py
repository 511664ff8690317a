"""`doctor`, and what happens when torch_npu cannot load."""

import os
import platform
import re
import sys

import pytest
import torch

import torch_cann_ops
from tests import standin
from tests.processes import run_interpreter, run_python
from torch_cann_ops.cli import doctor
from torch_cann_ops.cli.commands import main
from torch_cann_ops.cpu import native
from torch_cann_ops.npu import aclnn, current_chip, symbols
from torch_cann_ops.routing import chips

without_cann = pytest.mark.skipif(
    not standin.installation.TORCH_NPU.is_dir() or "ASCEND_HOME_PATH" in os.environ,
    reason="needs torch_npu in the stand-in's side folder, and no CANN",
)
BROKEN = {"PYTHONPATH": str(standin.installation.TORCH_NPU), "TORCH_DEVICE_BACKEND_AUTOLOAD": "1"}


@pytest.fixture
def diagnose(capsys):
    """Runs the command, and returns its status and its output on one line."""
    return lambda: (main(["doctor"]), " ".join(capsys.readouterr().out.split()))


def test_shows_versions_kernels_and_settings(diagnose, monkeypatch):
    monkeypatch.setenv("TORCH_CANN_OPS_SLOW_PATH", "error")
    status, output = diagnose()
    assert status == 0
    assert f"torch_cann_ops {torch_cann_ops.__version__}" in output
    assert f"torch {torch.__version__}" in output
    assert f"instruction set {native.isa}" in output
    assert "slow_path error" in output
    assert "routes assume CANN 9.2" in output


def test_the_baseline_on_aarch64_is_neon(diagnose, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(native, "isa", "baseline")
    assert "instruction set baseline (NEON)" in diagnose()[1]


@pytest.mark.parametrize("threaded", [True, False])
def test_says_when_the_build_is_single_threaded(threaded, diagnose, monkeypatch):
    monkeypatch.setattr(native.kernels, "has_openmp", lambda: threaded)
    status, output = diagnose()
    assert status == 0
    assert ("single-threaded" in output) == ("-fopenmp" in output) == (not threaded)


def test_a_bad_setting_is_a_problem(diagnose, monkeypatch):
    monkeypatch.setenv("TORCH_CANN_OPS_CHECK_VALUES", "maybe")
    status, output = diagnose()
    assert status == 1
    assert "Problems - TORCH_CANN_OPS_CHECK_VALUES is 'maybe', but must be" in output


@without_cann
def test_explains_torch_npu_without_cann():
    done = run_interpreter("-m", "torch_cann_ops", "doctor", check=False, **BROKEN)
    assert (done.returncode, done.stderr) == (1, "")
    output = " ".join(done.stdout.split())
    assert re.search(r"torch_npu 2\S+, which cannot load", output)
    for advice in ("breaks `import torch`", "libhccl.so", "set_env.sh", "pip uninstall torch_npu"):
        assert advice in output


def test_a_torch_npu_that_the_user_switched_off_is_only_a_note(diagnose, monkeypatch, tmp_path):
    (tmp_path / "torch_npu.py").write_text("raise ImportError('libhccl.so is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch_npu", raising=False)
    status, output = diagnose()
    assert status == 0
    assert "cannot load: ImportError: libhccl.so is missing. The CPU kernels do not" in output


def test_a_torch_npu_for_another_torch_is_a_problem(diagnose, monkeypatch, tmp_path):
    (tmp_path / "torch_npu.py").write_text("raise ImportError('undefined symbol')")
    (tmp_path / "torch_npu-2.1.0.dist-info").mkdir()
    (tmp_path / "torch_npu-2.1.0.dist-info/METADATA").write_text("Name: torch_npu\nVersion: 2.1.0")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch_npu", raising=False)
    status, output = diagnose()
    assert status == 1
    assert f"torch_npu 2.1.0 was not built for torch {torch.__version__}" in output


@without_cann
def test_import_explains_torch_npu_without_cann():
    last = run_python("import torch_cann_ops", check=False, **BROKEN).stderr.splitlines()[-1]
    assert re.match(r"ImportError: `import torch` fails .*libhccl\.so.*CANN.* doctor", last)


@pytest.mark.standin
def test_shows_the_chip_and_where_each_function_is(diagnose):
    status, output = diagnose()
    assert status == 0
    assert f"chip {standin.soc()}" in output
    assert "CANN 9.2.0" in output
    assert re.search(r"aclnnArgMin /\S+/libopapi_math\.so", output)
    assert re.search(r"aclnnGroupedQuantMax /\S+/libopapi_nn\.so", output)
    assert f"torch_npu's (TASK_QUEUE_ENABLE: {os.environ['TASK_QUEUE_ENABLE']})" in output


@pytest.mark.standin
@pytest.mark.parametrize(
    ("name", "status", "advice"),
    [
        ("aclnnArgMin", 1, "slow route. Install the operator"),
        ("aclCreateTensor", 1, "No kernel can be launched"),
        ("aclDestroyAclOpExecutor", 0, "A newer CANN has it"),
        ("aclnnGroupedQuantMax", 0, None),
    ],
)
def test_says_what_to_do_about_a_missing_function(name, status, advice, diagnose, monkeypatch):
    found = symbols.locations() | {name: None}
    monkeypatch.setattr(symbols, "locations", lambda: found)
    is_950 = current_chip().architecture == "950"
    actual, output = diagnose()
    assert actual == status
    assert f"{name} missing" in output
    assert (advice or ("from CANN 9.2 on" if is_950 else "could not run it anyway")) in output


@pytest.mark.standin
def test_says_when_the_queue_is_not_joined_or_the_chip_is_unknown(diagnose, monkeypatch):
    monkeypatch.setenv("TORCH_CANN_OPS_DIRECT_LAUNCH", "1")
    monkeypatch.setattr(doctor, "current_chip", lambda: chips.Chip("Ascend999", chips.UNKNOWN))
    assert not aclnn.uses_task_queue()
    output = diagnose()[1]
    assert "Unset TORCH_CANN_OPS_DIRECT_LAUNCH" in output
    assert "does not know the chip Ascend999" in output


@pytest.mark.standin
def test_says_when_launches_cannot_be_repeated(diagnose, monkeypatch):
    assert "derives its launch anew" not in diagnose()[1]
    monkeypatch.setattr(symbols, "find_tensor_functions", lambda: None)
    assert "derives its launch anew" in diagnose()[1]


@pytest.mark.standin
@pytest.mark.parametrize(
    ("version", "older"),
    [("8.3.RC1", True), ("9.1.0", True), ("9.2.0-beta.1", False), ("10.0", False), ("", False)],
)
def test_says_when_cann_is_older_than_the_routes_assume(version, older, diagnose, monkeypatch):
    monkeypatch.setattr(sys.modules["torch_npu"].utils, "get_cann_version", lambda: version)
    assert (f"assume CANN 9.2, and this is {version}" in diagnose()[1]) == older


@pytest.mark.standin
def test_no_card_is_a_problem(diagnose, monkeypatch):
    monkeypatch.setattr(torch.npu, "device_count", lambda: 0)
    status, output = diagnose()
    assert status == 1
    assert "sees no card. Check `npu-smi info`" in output
