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

        # These have kernels, which copy to the host for some calls.
        from tests import standin
        from tests.routing.expressions import routes_of

        adam = dict.fromkeys(["lr", "beta1", "beta2", "weight_decay", "eps"], 0.5)
        adam.update(amsgrad=False, maximize=False)
        for call in (
            (torch.ops.aten.var.correction, [x], {"correction": 0.5}),
            (torch.ops.aten._fused_adam_.default, [[x], [x], [x], [x], [], [x[0]]], adam),
        ):
            op, args, kwargs = call
            with standin.record() as seen:
                op(*args, **kwargs)
            assert seen.synchronizations and not seen.functions, op
            assert routes_of("910B", [call])[0].engine == "host", op
    """
    process = run_python(script)
    assert set(process.stdout.split()) == tables.HOST_OPS
    # It warns of the out= form that a structured op calls.
    assert "aten::fmax.out" in process.stderr
