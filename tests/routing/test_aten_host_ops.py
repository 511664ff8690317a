"""The list of host ops against the real torch_npu, on the stand-in."""

import pytest

from tests.processes import run_python
from torch_cann_ops.routing.aten import tables


@pytest.mark.standin
@pytest.mark.played_as("Ascend910B4")
def test_the_list_is_what_torch_npu_leaves_to_the_host():
    script = """
        import torch, torch_npu
        from tests.routing.registrations import host_ops

        print(*host_ops())
        x = torch.ones(2).npu()
        torch.fmax(x, x)
    """
    process = run_python(script)
    assert set(process.stdout.split()) == tables.HOST_OPS
    # It warns of the out= form that a structured op calls.
    assert "aten::fmax.out" in process.stderr
