"""Looking for a tangent, which every differentiable call has to do."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx

import torch_cann_ops as ops


def test_a_level_that_python_was_not_told_of():
    """As a compiled or exported graph opens it."""
    level = torch._C._enter_dual_level()
    try:
        x = torch._make_dual(torch.ones(2), torch.tensor([3.0, 4.0]), level)
        _, tangent = torch._unpack_dual(ops.div(x, torch.tensor([2.0])), level)
        assert tangent.tolist() == [1.5, 2]
    finally:
        torch._C._exit_dual_level(level=level)


def test_asking_is_hidden_from_a_tracer():
    graph = make_fx(lambda x, y: ops.div(x, y))(torch.ones(2), torch.ones(2)).graph
    calls = [node.target for node in graph.nodes if node.op == "call_function"]
    assert calls == [torch.ops.cann.div.default]
