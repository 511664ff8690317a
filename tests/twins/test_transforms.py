"""With no rule of its own, a twin is right under each of PyTorch's transforms, or raises."""

import contextlib

import pytest
import torch

import torch_cann_ops as cann
from tests.records import TWINS
from tests.records.twin import copied, mapped, tensors_of, widened
from tests.tensors import FLOATS
from tests.transforms.calls import spread, weights_like

each_twin = pytest.mark.parametrize("twin", TWINS, ids=str)
each_differentiable_twin = pytest.mark.parametrize(
    "twin", [twin for twin in TWINS if "gradient" not in twin.lacks], ids=str
)
# Tracing takes seconds, and is the registry's work, so `make test` does it for one twin.
each_traced_twin = pytest.mark.parametrize(
    "twin",
    [pytest.param(t, marks=() if t.name == "rms_norm" else pytest.mark.exhaustive) for t in TWINS],
    ids=str,
)


def right_or_raises(twin, feature):
    return pytest.raises(RuntimeError) if feature in twin.lacks else contextlib.nullcontext()


def of_floats(twin, call):
    """A function of the call's float tensors, which it leaves unchanged; and those tensors."""

    def function(*floats):
        given = iter(floats)
        fresh = mapped(lambda x: (next(given) if x.dtype in FLOATS else x).clone(), call)
        return tuple(twin.run(twin.function, fresh))

    return function, [x for x in tensors_of(call) if x.dtype in FLOATS]


def smooth_samples(twin, count):
    calls = [call for call in twin.samples() if all(map(torch.numel, tensors_of(call)))]
    calls = [call for call in calls if tensors_of(call)[0].dtype in (torch.float32, torch.float64)]
    return [widened(call) for call in spread(calls, count)]


@each_differentiable_twin
def test_gradients_match_finite_differences(twin):
    for call in smooth_samples(twin, 4):
        function, floats = of_floats(twin, call)
        torch.autograd.gradcheck(
            lambda *xs, f=function: [y for y in f(*xs) if y.dtype == torch.float64 and y.numel()],
            [x.requires_grad_() for x in floats],
            check_forward_ad="forward mode" not in twin.lacks,
            fast_mode=True,
        )


@each_differentiable_twin
def test_to_an_audit_the_backward_pass_is_one_more_call(twin):
    def gradients():
        inputs = [x.detach().requires_grad_() for x in floats]
        results = [y for y in function(*inputs) if y.requires_grad]
        return torch.autograd.grad(results, inputs, weights_like(results), materialize_grads=True)

    function, floats = of_floats(twin, smooth_samples(twin, 1)[0])
    with cann.audit("910B") as report:
        audited = gradients()
    torch.testing.assert_close(audited, gradients())
    assert [route.op for route in report] == [twin.name, f"{twin}_backward"][: 2 - twin.in_place]


def test_an_audit_keeps_higher_derivatives_and_shared_operands():
    x = torch.randn(8, dtype=torch.float64, requires_grad=True)
    with cann.audit("910B"):
        torch.autograd.gradcheck(lambda x: cann.rms_norm(x, x), x, check_forward_ad=True)
        torch.autograd.gradgradcheck(lambda x: cann.rms_norm(x, x), x)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@each_twin
def test_vmap(twin):
    call = twin.samples()[0]
    function, floats = of_floats(twin, call)
    with right_or_raises(twin, "vmap"):
        batches = torch.vmap(function)(*(torch.stack([x.flip(-1), x]) for x in floats))
        twin.compare(call, [batch[1] for batch in batches])


@each_traced_twin
def test_compile(twin):
    for call, dynamic in zip(spread(twin.samples(), 2), (True, False), strict=False):
        torch.compiler.reset()
        compiled = torch.compile(
            lambda *args, **kwargs: twin.function(*args, **kwargs),
            backend="aot_eager",
            fullgraph=True,
            dynamic=dynamic,
        )
        with right_or_raises(twin, "compile"):
            twin.check(call, twin.run(compiled, copied(call)))


@each_traced_twin
def test_export_keeps_the_op_and_the_table_lowers_it(twin):
    class Model(torch.nn.Module):
        def forward(self, *tensors):
            given = iter(tensors)
            return twin.run(twin.function, mapped(lambda _: next(given).clone(), call))

    call = twin.samples()[0]
    inputs = tuple(tensors_of(copied(call)))
    with right_or_raises(twin, "export"):
        program = torch.export.export(Model(), inputs)
        assert f"cann.{twin}" in program.graph_module.code
        lowered = program.run_decompositions(cann.decomposition_table())
        assert "torch.ops.cann" not in lowered.graph_module.code
        twin.compare(call, lowered.module()(*inputs))
