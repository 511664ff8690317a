"""What importing the package does, and says when it cannot."""

import shutil
from pathlib import Path

import pytest

import torch_cann_ops
from tests.processes import run_python
from torch_cann_ops.cpu import native

SHOW_MODULE = "from torch_cann_ops.cpu import native; print(native.kernels.__name__)"


@pytest.mark.parametrize("forced", ["", "baseline"])
def test_instruction_set_is_the_fastest_unless_forced(forced):
    chosen = run_python(SHOW_MODULE, TORCH_CANN_OPS_CPU_ISA=forced).stdout.strip()
    assert chosen.endswith(f"._{forced or native.instruction_sets()[-1]}")


def test_unknown_instruction_set_is_refused():
    errors = run_python(SHOW_MODULE, check=False, TORCH_CANN_OPS_CPU_ISA="mmx").stderr
    assert "TORCH_CANN_OPS_CPU_ISA is 'mmx', but on this CPU must be baseline" in errors


def test_checkout_that_was_not_built_says_how_to_build(tmp_path):
    package = Path(torch_cann_ops.__file__).parent
    shutil.copytree(package, tmp_path / package.name, ignore=shutil.ignore_patterns("*.so"))
    errors = run_python("import torch_cann_ops", check=False, cwd=tmp_path).stderr
    assert "has not been built. Run `make build`" in errors.splitlines()[-1]
