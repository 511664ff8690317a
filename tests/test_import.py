"""What importing the package does, and says when it cannot."""

import shutil
from pathlib import Path

import pytest

import torch_cann_ops
from tests.processes import run_forked, run_python
from torch_cann_ops.cpu import native


@pytest.mark.parametrize("forced", ["", "Baseline"])
def test_instruction_set_is_the_fastest_unless_forced(forced):
    expected = forced.lower() or native.instruction_sets()[-1]
    script = f"""
        from torch_cann_ops.cpu import native
        assert native.kernels.__name__.endswith("._{expected}")
    """
    run_forked(script, TORCH_CANN_OPS_CPU_ISA=forced)


def test_unknown_instruction_set_is_refused():
    script = """
        import pytest
        words = "TORCH_CANN_OPS_CPU_ISA is 'mmx', but on this CPU must be baseline"
        with pytest.raises(ValueError, match=words):
            import torch_cann_ops
    """
    run_forked(script, TORCH_CANN_OPS_CPU_ISA="mmx")


def test_import_leaves_the_environment_alone_and_loads_no_command():
    run_forked("""
        import os, sys, torch
        before = dict(os.environ)
        import torch_cann_ops
        assert dict(os.environ) == before and "torch_cann_ops.cli" not in sys.modules
    """)


def test_importing_and_calling_load_no_heavy_part_of_pytorch():
    run_forked("""
        import sys, torch
        before = set(sys.modules)
        import torch_cann_ops
        x = torch.ones(2, 4, requires_grad=True)
        torch_cann_ops.argmin(x)
        quotient = torch_cann_ops.div(torch_cann_ops.broadcast_to(x, (3, 2, 4)), x)
        torch_cann_ops.split_v(quotient, [1, -1])[1].sum().backward()
        heavy = {"torch._dynamo", "torch._inductor", "torch.distributed.tensor", "sympy"}
        assert not (loaded := heavy & (set(sys.modules) - before)), loaded
    """)


def test_checkout_that_was_not_built_says_how_to_build(tmp_path):
    package = Path(torch_cann_ops.__file__).parent
    shutil.copytree(package, tmp_path / package.name, ignore=shutil.ignore_patterns("*.so"))
    errors = run_python("import torch_cann_ops", check=False, cwd=tmp_path).stderr
    assert "has not been built. Run `make build`" in errors.splitlines()[-1]


@pytest.mark.parametrize("enabled", [True, False])
def test_import_leaves_the_garbage_collector_as_it_was(enabled):
    run_forked(f"""
        import gc
        gc.enable() if {enabled} else gc.disable()
        import torch_cann_ops
        assert gc.isenabled() == {enabled}
    """)
