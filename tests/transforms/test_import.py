from tests.processes import run_python


def test_importing_and_calling_load_no_heavy_part_of_pytorch():
    script = """
import sys, torch
before = set(sys.modules)
import torch_cann_ops
x = torch.ones(2, 4, requires_grad=True)
torch_cann_ops.argmin(x)
quotient = torch_cann_ops.div(torch_cann_ops.broadcast_to(x, (3, 2, 4)), x)
torch_cann_ops.split_v(quotient, [1, -1])[1].sum().backward()
heavy = {"torch._dynamo", "torch._inductor", "torch.distributed.tensor", "sympy"}
print(sorted(heavy & (set(sys.modules) - before)))
"""
    assert run_python(script).stdout.strip() == "[]"
