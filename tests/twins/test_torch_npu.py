"""Each twin against the real torch_npu's own op, on the stand-in."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import torch_cann_ops as cann
from tests import standin
from tests.records import BY_NAME, TWINS
from tests.records.twin import copied
from torch_cann_ops.routing import chips

pytestmark = pytest.mark.standin
each_twin = pytest.mark.parametrize("twin", TWINS, ids=str)
on_one_chip = pytest.mark.played_as("Ascend950")


def theirs(twin):
    return getattr(torch.ops.npu, twin.facts.torch_npu_op)


def taken_by_a_chip(twin):
    def is_taken(call, soc):
        return twin.facts.route(chips.named(soc), *call.args, **call.kwargs).engine == "ai_core"

    calls = [call for call in twin.samples() if is_taken(call, "910B") or is_taken(call, "950")]
    assert calls
    return calls


@on_one_chip
@each_twin
def test_the_schemas_are_torch_npus(twin):
    def schemas(packet):
        found = (getattr(packet, name)._schema for name in packet.overloads())
        return {str(schema).removeprefix(schema.name) for schema in found}

    assert schemas(twin.op) == schemas(theirs(twin))


@on_one_chip
@each_twin
def test_meta_agrees_with_torch_npus(twin):
    for call in taken_by_a_chip(twin):
        ours, real = (twin.run(op, copied(call, "meta")) for op in (twin.op, theirs(twin)))
        for position, (y, want) in enumerate(zip(ours, real, strict=True)):
            if position not in twin.wrong_in_torch_npu_meta(call):
                assert (y.shape, y.dtype) == (want.shape, want.dtype), f"{position} of {call}"


@on_one_chip
@each_twin
def test_on_an_npu_the_arguments_go_to_torch_npu_unchanged(twin):
    class ReachedError(Exception):
        pass

    class Stop(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op.namespace != "cann":
                raise ReachedError(op, args, kwargs or {})
            with self:
                return op.decompose(*args, **kwargs or {})

    def reached(op, call):
        with pytest.raises(ReachedError) as caught, Stop():
            call(op)
        leaves = tree_leaves(caught.value.args)
        return [id(leaf) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]

    lacking = [bad.call for bad in twin.bad_calls() if bad.error is NotImplementedError]
    for call in (*taken_by_a_chip(twin)[:3], *lacking):
        call = copied(call, "npu")
        with torch.inference_mode():  # in which a composite op is seen whole
            assert reached(twin.function, call) == reached(theirs(twin), call)


@on_one_chip
@pytest.mark.parametrize("twin", [twin for twin in TWINS if twin.facts.card_constants], ids=str)
def test_torch_npu_refuses_a_constant_that_requires_grad(twin):
    call = copied(next(filter(twin.constants_of, taken_by_a_chip(twin))), "npu")
    [(name, constant)] = twin.constants_of(call).items()
    constant.requires_grad_()
    with pytest.raises(RuntimeError, match=f"not differentiable with respect to argument '{name}'"):
        call(theirs(twin))


@pytest.mark.played_as("Ascend910B", "Ascend950", "Ascend310P")
def test_rms_norm_is_one_launch_in_each_pass():
    twin = BY_NAME["rms_norm"]
    call = twin.samples()[0]
    x, gamma = (tensor.requires_grad_() for tensor in copied(call, "npu").args)
    with cann.audit(standin.soc()) as report, standin.record() as seen:
        y, rstd = cann.rms_norm(x, gamma)
    twin.check(call, [y, rstd])
    assert seen.functions == ["aclnnRmsNorm"]
    assert [(route.op, route.engine) for route in report] == [("npu::npu_rms_norm", "ai_core")]

    with standin.record() as seen:
        got = torch.autograd.grad(y, (x, gamma), y.detach())
    assert seen.functions == ["aclnnRmsNormGrad"]
    inputs = [tensor.requires_grad_() for tensor in call.args]
    want = torch.autograd.grad(cann.rms_norm(*inputs)[0], inputs, y.detach().cpu())
    torch.testing.assert_close([grad.cpu() for grad in got], [*want], rtol=1e-4, atol=1e-4)
