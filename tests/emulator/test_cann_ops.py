"""The `cann` ops on the emulated card."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map_only

import torch_cann_ops as cann
from torch_cann_ops import registry

from .recording import recorded, waits_in

OPAQUE = {name: op for name, op in registry.OPS.items() if isinstance(op, registry.OpaqueOp)}


def bits(tensor):
    return tensor.dtype, tensor.shape, tensor.flatten().view(torch.uint8).tolist()


@pytest.mark.parametrize("op", OPAQUE.values(), ids=OPAQUE)
def test_one_call_with_the_cpus_bits_and_the_chips_route(op):
    call = next(iter(op.samples()))
    with cann.audit("910B") as expected_routes:
        expected = tree_leaves(op.overload(*call.args, **call.kwargs))
    args = tree_map_only(torch.Tensor, lambda tensor: tensor.npu(1), call.args)
    with cann.audit("910B") as routes, recorded() as card:
        results = tree_leaves(op.overload(*args, **call.kwargs))
    assert {result.device for result in results} == {torch.device("npu:1")}
    assert [bits(result.cpu()) for result in results] == list(map(bits, expected))
    assert [route.engine for route in routes] == [route.engine for route in expected_routes]
    waits = "dynamic" in op.name
    assert (+card.calls, waits_in(card)) == ({routes[0].engine: 1}, waits)
    assert routes[0].waits == waits


def test_operands_on_another_device():
    x = torch.ones(4, 2, device="npu")
    assert len(cann.split_v(x, torch.tensor([1, 3]))) == 2
    with pytest.raises(RuntimeError, match="div: divisor is on cpu, but must be on the input's"):
        cann.div(x, x.cpu())


def test_a_slow_route_follows_the_setting():
    with cann.settings(slow_path="error"), pytest.raises(cann.SlowPathError, match="Ascend910B4"):
        cann.argmin(torch.ones(3, dtype=torch.float64, device="npu"))


def test_a_group_list_is_checked_even_in_a_graph():
    x, scale = torch.ones(4, 2, device="npu"), torch.ones(2, device="npu")
    ends, graph = torch.tensor([1, 4], device="npu"), torch.npu.NPUGraph()
    with cann.settings(check_values=True), torch.npu.graph(graph):
        _, amax = cann.grouped_quant_max(x, scale, ends)
    x.mul_(3)
    graph.replay()
    assert amax.tolist() == [3, 3]
    ends.fill_(3)
    with pytest.raises(RuntimeError, match="group_list ends at row 3"):
        graph.replay()
    with pytest.raises(RuntimeError, match="on the CPU"), torch.npu.graph(torch.npu.NPUGraph()):
        cann.grouped_quant_max(x, scale, torch.tensor([1, 4]))


@pytest.mark.parametrize("run", [lambda f: f, torch.compile], ids=["eager", "compiled"])
def test_gradients(run):
    def f(x):
        low, high = cann.split_v(cann.broadcast_to(x, (4, 3)), [2, 2])
        return cann.div(low, high.exp()).sum()

    x = torch.randn(3, requires_grad=True)
    assert_close(torch.autograd.grad(run(f)(x.npu()), x), torch.autograd.grad(f(x), x))
