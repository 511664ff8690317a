"""`doctor` and `selftest` never pass the emulated card off as hardware."""

from torch_cann_ops.cli import checks, selftest
from torch_cann_ops.cli.commands import main


def test_doctor(capsys):
    assert main(["doctor"]) == 0
    output = " ".join(capsys.readouterr().out.split())
    assert "torch_npu 2.13.0, emulated" in output
    assert "devices 2, emulated chip Ascend910B4" in output


def a_few_checks(device):
    return checks.for_device(device)[::20]


def test_selftest(capsys):
    assert selftest.run("npu:1", a_few_checks) == 0
    verdict = capsys.readouterr().out.splitlines()[-1]
    assert verdict.startswith("PASSED: 0 of ")
    assert "on npu:1, an emulated card" in verdict
