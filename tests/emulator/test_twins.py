"""torch_npu's fused ops on the emulated 910B, checked from their twins' records."""

import pytest
import torch
import torch_npu

from tests.records import BY_NAME, TWINS
from tests.records.twin import copied, mapped, tensors_of
from tests.tensors import FLOATS, assert_same_bits
from tests.transforms.calls import weights_like
from torch_cann_ops.routing import chips

CHIP = chips.named(torch.npu.get_device_name())


def taken(twin):
    calls = twin.samples()
    return [c for c in calls if twin.facts.route(CHIP, *c.args, **c.kwargs).engine == "ai_core"]


each_twin = pytest.mark.parametrize("twin", [twin for twin in TWINS if taken(twin)], ids=str)


def function_of(twin):
    return getattr(torch_npu, twin.facts.torch_npu_op)


def as_the_chip_computes(twin):
    facts = twin.facts
    return lambda *a, **k: facts.compute(facts.definition_on(CHIP), facts.bind(a, k))


@each_twin
def test_both_names_compute_the_twin(twin):
    for call in taken(twin):
        want = twin.run(as_the_chip_computes(twin), copied(call))
        for function in (function_of(twin), twin.function):
            results = twin.run(function, copied(call, "npu"))
            assert all(y.is_npu for y in results)
            assert_same_bits(results, want, note=call)


@each_twin
def test_cpu_tensors_are_refused(twin):
    with pytest.raises(NotImplementedError, match="'CPU' backend"):
        copied(taken(twin)[0])(function_of(twin))


@each_twin
def test_there_is_a_derivative_only_where_torch_npu_has_one(twin):
    def gradients(function, device):
        given = mapped(lambda x: x.requires_grad_(x.dtype in FLOATS), copied(call, device))
        for constant in twin.constants_of(given).values():
            constant.requires_grad_(False)
        inputs, results = (
            [x for x in tensors_of(given) if x.requires_grad],
            twin.run(function, given),
        )
        positions = twin.facts.card_derivative or [
            position for position, y in enumerate(results) if y.requires_grad
        ]
        results = [results[position] for position in positions]
        return torch.autograd.grad(results, inputs, weights_like(results), materialize_grads=True)

    call = taken(twin)[0]
    if twin.facts.card_derivative:
        want = gradients(as_the_chip_computes(twin), "cpu")
        torch.testing.assert_close([g.cpu() for g in gradients(function_of(twin), "npu")], [*want])
    elif not twin.in_place and "gradient" not in twin.lacks:
        with pytest.raises(RuntimeError, match="torch_npu has no derivative"):
            gradients(function_of(twin), "npu")


@pytest.mark.parametrize("twin", [twin for twin in TWINS if twin.facts.card_constants], ids=str)
def test_an_argument_without_a_derivative_may_require_grad_only_under_no_grad(twin):
    sample = next(filter(twin.constants_of, taken(twin)))
    call = copied(sample, "npu")
    [(name, constant)] = twin.constants_of(call).items()
    constant.requires_grad_()
    with pytest.raises(RuntimeError, match=f"not differentiable with respect to argument '{name}'"):
        call(function_of(twin))
    with torch.no_grad():
        twin.check(sample, twin.run(function_of(twin), call))


@each_twin
def test_a_graph_captures_it_as_one_call(twin):
    call, graph = taken(twin)[0], torch.npu.NPUGraph()
    given = copied(call, "npu")
    with torch.npu.graph(graph):
        results = twin.run(function_of(twin), given)
    graph.replay()
    assert_same_bits(results, twin.run(as_the_chip_computes(twin), copied(call)))


def test_a_twin_compiles_with_its_gradient():
    def loss(x, gamma):
        return torch_npu.npu_rms_norm(x * 2, gamma)[0].sin().sum()

    inputs = [x.requires_grad_() for x in copied(BY_NAME["rms_norm"].samples()[0], "npu").args]
    got = torch.autograd.grad(torch.compile(loss, fullgraph=True)(*inputs), inputs)
    torch.testing.assert_close(got, torch.autograd.grad(loss(*inputs), inputs))


def test_rotary_mul_has_no_derivative_with_a_matrix():
    x = torch.ones(1, 1, 1, 8, device="npu", requires_grad=True)
    y = torch_npu.npu_rotary_mul(x, x, x, rotate=torch.eye(8, device="npu"))
    with pytest.raises(RuntimeError, match="torch_npu's derivative ignores rotate"):
        y.sum().backward()
