import re

import pytest
import torch

import torch_cann_ops
from torch_cann_ops.cli.commands import main


def test_every_architecture(capsys):
    assert main(["support"]) == 0
    assert "| Op | Dtypes | 910 | 310P | 910B |" in capsys.readouterr().out


def test_one_chip_with_reasons(capsys):
    assert main(["support", "--soc", "Ascend310P3"]) == 0
    output, errors = capsys.readouterr()
    assert "| `argmin` | bfloat16 | unsupported | host |  | CANN can neither" in output
    assert not errors


def test_an_unknown_chip_gets_a_warning_with_known_names(capsys):
    assert main(["support", "--soc", "910z"]) == 0
    output, errors = capsys.readouterr()
    assert output.startswith("910z (architecture unknown)")
    assert errors.startswith("warning: torch_cann_ops does not know the chip '910z'")
    assert "Ascend910B4" in errors


def test_one_op_on_every_architecture(capsys):
    assert main(["support", "aten::nonzero"]) == 0
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| `")]
    assert all(row.startswith("| `aten::nonzero` |") for row in rows)
    assert "ai_core, waits" in rows[0]


def test_one_op_on_one_chip_with_advice(capsys):
    assert main(["support", "aten::cumsum", "--soc", "910B"]) == 0
    output = capsys.readouterr().out
    route = torch_cann_ops.explain("aten::cumsum", torch.int64, "910B")
    assert f"| ai_cpu | aclnnCumsum | {route.reason} |" in output
    assert re.search(rf"^For .*int64.*: {re.escape(route.advice)}$", output, re.MULTILINE)


def test_an_op_without_its_prefix(capsys):
    assert main(["support", "cumsum"]) == 2
    assert "For PyTorch's op, write 'aten::cumsum'" in capsys.readouterr().err


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"torch_cann_ops {torch_cann_ops.__version__}\n"


def test_a_command_is_required(capsys):
    with pytest.raises(SystemExit, match="2"):
        main([])
    assert "{run,doctor,support,selftest}" in capsys.readouterr().err
