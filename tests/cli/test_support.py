import pytest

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


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"torch_cann_ops {torch_cann_ops.__version__}\n"


def test_a_command_is_required(capsys):
    with pytest.raises(SystemExit, match="2"):
        main([])
    assert "{doctor,support,selftest}" in capsys.readouterr().err
