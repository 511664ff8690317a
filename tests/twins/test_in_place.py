"""The twins that write to caches, where no size may depend on a value."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from tests.records import TWINS
from tests.records.twin import copied, mapped, tensors_of
from tests.tensors import assert_same_bits

pytestmark = pytest.mark.parametrize("twin", [twin for twin in TWINS if twin.in_place], ids=str)


def eager(twin, call):
    """A function from the call's tensors to what they hold afterwards."""

    def function(*tensors):
        given = iter(tensors)
        return twin.run(twin.function, mapped(lambda _: next(given), call))

    return function


def traced(twin, call):
    return make_fx(eager(twin, call), tracing_mode="fake")(*tensors_of(copied(call)))


def padded_samples(twin):
    calls = [
        call
        for call in twin.samples()
        if any(x.dtype == torch.int64 and (x == -1).any() for x in tensors_of(call))
    ]
    return calls or twin.samples()[:1]


def test_a_graph_skips_padding(twin):
    for call in padded_samples(twin):
        twin.check(call, traced(twin, call)(*tensors_of(copied(call))))


def test_a_graph_refuses_bad_values_and_writes_nothing_even_before_it_asserts(twin):
    for bad in [*twin.make_bad_values()][-2:]:
        graph, tensors = traced(twin, bad.call), tensors_of(copied(bad.call))
        with pytest.raises(RuntimeError, match=f"{twin}: .* must"):
            graph(*tensors)
        for node in graph.graph.find_nodes(
            op="call_function", target=torch.ops.aten._assert_async.msg
        ):
            graph.graph.erase_node(node)
        graph.recompile()
        assert_same_bits(graph(*tensors), tensors_of(bad.call))


def test_padding_has_the_same_gradient_in_a_graph(twin):
    def gradients(function):
        tensors = [x.clone().requires_grad_(x.is_floating_point()) for x in tensors_of(call)]
        loss = sum(y.float().sin().sum() for y in function(*(x.clone() for x in tensors)))
        return torch.autograd.grad(loss, [x for x in tensors if x.requires_grad])

    for call in padded_samples(twin):
        torch.testing.assert_close(gradients(traced(twin, call)), gradients(eager(twin, call)))
