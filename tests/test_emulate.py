"""`emulate`, and pytest on the emulated card. Whatever succeeds needs a process of its own."""

import sys
import types

import pytest
import torch

from tests import ROOT
from tests.processes import run_forked, run_interpreter
from torch_cann_ops import emulate


@pytest.mark.parametrize(
    ("soc", "options", "error", "words"),
    [
        ("H100", {}, ValueError, "does not know the chip 'H100'. It plays 910B"),
        ("Ascend910B9", {}, ValueError, "cannot play the chip 'Ascend910B9'"),
        (910, {}, TypeError, "soc is 910"),
        ("910B", {"devices": 0}, ValueError, "devices is 0"),
        ("910B", {"devices": "2"}, TypeError, "devices is '2'"),
        ("910B", {"lenient": "no"}, TypeError, "lenient is 'no'"),
    ],
)
def test_bad_arguments(soc, options, error, words):
    with pytest.raises(error, match=words):
        emulate(soc, **options)


def test_another_torch_npu_is_not_replaced(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch_npu._start", raising=False)
    monkeypatch.setitem(sys.modules, "torch_npu", types.ModuleType("torch_npu"))
    with pytest.raises(RuntimeError, match="another torch_npu is already loaded"):
        emulate("910B")


@pytest.mark.skipif(hasattr(torch, "npu"), reason="needs a process with no NPU")
def test_nothing_changes_until_it_succeeds():
    run_forked("""
        import importlib.util, os, tempfile, pytest, torch, torch_cann_ops

        with tempfile.TemporaryDirectory() as empty, pytest.MonkeyPatch.context() as patch:
            patch.setenv("TORCH_EXTENSIONS_DIR", empty)
            patch.setenv("CXX", "no-such-compiler")
            with pytest.raises(RuntimeError, match="'no-such-compiler' was not found"):
                torch_cann_ops.emulate("950")
        assert not hasattr(torch, "npu") and importlib.util.find_spec("torch_npu") is None

        torch_cann_ops.emulate("310p", devices=2)
        assert (torch.npu.get_device_name(), torch.npu.device_count()) == ("Ascend310P3", 2)
        assert not torch.npu.is_bf16_supported()
    """)


NPU_TESTS = """
import multiprocessing, torch, torch_npu

def device_name():
    return torch.npu.get_device_name()

def test_backward():
    x = torch.ones(2, device="npu", requires_grad=True)
    x.square().sum().backward()
    assert x.grad.tolist() == [2, 2]

def test_spawn():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(device_name) == "Ascend910B4"
"""


@pytest.mark.exhaustive
@pytest.mark.parametrize("workers", ["0", "2"])
@pytest.mark.parametrize("how", ["run", "emulate"])
def test_pytest_on_a_folder_of_npu_tests(how, workers, tmp_path):
    (tmp_path / "test_npu.py").write_text(NPU_TESTS)
    command = ["-m", "pytest", "-n", workers]
    if how == "run":
        command = ["-m", "torch_cann_ops", "run", "--soc", "910B", "--", sys.executable, *command]
    else:
        (tmp_path / "conftest.py").write_text("import torch_cann_ops; torch_cann_ops.emulate('A2')")
    assert "2 passed" in run_interpreter(*command, cwd=tmp_path, PYTHONPATH=str(ROOT)).stdout
