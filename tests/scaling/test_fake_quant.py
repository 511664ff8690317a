"""grouped_fake_quant: the round trip's bits, and the straight-through derivative."""

import functools
import math

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from tests import casts
from tests.records import groups
from tests.tensors import assert_same_bits, layouts, random_bits
from torch_cann_ops import decomposition_table, grouped_fake_quant

SCALE, ENDS = torch.tensor([2.0, 0.5, 300.0]), torch.tensor([2, 2, 5])
IN_GROUPS = torch.tensor([1.0, 1, 1, 1, 1, 0])[:, None].expand(6, 4)


@np.errstate(all="ignore")
def round_trip(x, scale=SCALE, dst_type=36, round_mode=None):
    scales = groups.row_scales(x, scale, ENDS, 0)
    codes = casts.encode(casts.to_numpy(x) * scales, dst_type, round_mode)
    return casts.round_to(np.where(scales == 0, 0, casts.decode(codes, dst_type) / scales), x.dtype)


def fake_quant(x, scale=SCALE):
    return grouped_fake_quant(x, scale, ENDS, dst_type=torch.float8_e4m3fn, padded=True)[0]


def awkward(dtype=torch.float32):
    x = torch.randn(6, 4)
    x[0] = x[5] = torch.tensor([math.inf, -math.inf, math.nan, -0.0])
    x[1] = torch.tensor([1e30, -1e-30, 1e4, 0.3])
    return x.to(dtype).requires_grad_()


def compiled(backend):
    torch.compiler.reset()
    return functools.partial(torch.compile, fullgraph=True, backend=backend)


@pytest.mark.parametrize(("dst_type", "round_mode"), casts.MODES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_result_is_the_round_trip_for_any_bits(dtype, dst_type, round_mode):
    for x in (awkward(dtype), *layouts((6, 3, 5), dtype, random_bits)):
        x_hat, amax = grouped_fake_quant(x, SCALE, ENDS, round_mode, dst_type, padded=True)
        assert_same_bits(x_hat, round_trip(x, SCALE, dst_type, round_mode))
        assert_same_bits(
            amax, torch.stack([x[:2].abs().max(), x.new_zeros(()), x[2:5].abs().max()])
        )
        assert x_hat.is_contiguous()
        assert not amax.requires_grad


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_gradient_keeps_every_bit(dtype):
    x, scale, grad = awkward(dtype), SCALE.clone().requires_grad_(), random_bits((6, 4), dtype)
    grouped_fake_quant(x, scale, torch.tensor([2, 2, 6]))[0].backward(grad)
    assert_same_bits(x.grad, grad)
    assert scale.grad is None


@pytest.mark.parametrize(("values", "group_list_type"), [([2, 2, 5], 0), ([2, 0, 3], 1)])
def test_gradient_is_zero_in_padding(values, group_list_type):
    x, group_list = torch.randn(6, 2, 2, requires_grad=True), torch.tensor(values)
    x_hat, _ = grouped_fake_quant(
        x, SCALE, group_list, group_list_type=group_list_type, padded=True
    )
    group_list.zero_()  # as a router that reuses its buffer would
    x_hat.backward(torch.full_like(x, math.inf))
    assert x.grad.flatten().tolist() == [math.inf] * 20 + [0] * 4


@pytest.mark.parametrize("shape", [(0, 4), (6, 0)])
def test_empty_input(shape):
    x = torch.empty(shape, requires_grad=True)
    x_hat, amax = grouped_fake_quant(x, SCALE, torch.tensor([0, 0, 0]), padded=True)
    x_hat.sum().backward()
    assert x_hat.shape == x.grad.shape == shape
    assert amax.tolist() == [0, 0, 0]


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
@pytest.mark.xdist_group("inductor")  # one worker pays for its start-up
def test_compiles(backend):
    x, grad = awkward(), torch.randn(6, 4)
    x_hat = compiled(backend)(fake_quant)(x)
    x_hat.backward(grad)
    assert_same_bits(x_hat, round_trip(x))
    assert torch.equal(x.grad, grad * IN_GROUPS)


@pytest.mark.parametrize(
    ("table", "dtype"),
    [
        (None, torch.float32),
        (dict, torch.float16),
        (torch.export.default_decompositions, torch.bfloat16),
        (decomposition_table, torch.float32),
    ],
)
def test_exported_program_keeps_the_gradient_of_finite_elements(table, dtype):
    class Model(torch.nn.Module):
        def forward(self, x, scale, ends):
            return grouped_fake_quant(x, scale, ends, dst_type=36, padded=True)[0]

    x, scale, grad = awkward(dtype), SCALE.clone().requires_grad_(), torch.randn(6, 4).to(dtype)
    program = torch.export.export(Model(), (x.detach(), SCALE, ENDS))
    x_hat = (program.run_decompositions(table()) if table else program).module()(x, scale, ENDS)
    x_hat.backward(grad)
    assert_same_bits(x_hat, round_trip(x))
    assert torch.equal(x.grad, grad * IN_GROUPS * x.isfinite())
    assert scale.grad is None


def test_func_vjp_and_jvp():
    x, direction = awkward().detach(), torch.randn(6, 4)
    x_hat, pull_back = torch.func.vjp(fake_quant, x)
    primal, tangent = torch.func.jvp(fake_quant, (x,), (direction,))
    assert_same_bits([x_hat, primal], [round_trip(x)] * 2)
    assert torch.equal(pull_back(direction)[0], direction * IN_GROUPS)
    assert torch.equal(tangent, direction * IN_GROUPS)


def test_func_grad_compiles():
    x = torch.randn(6, 4)
    gradient = compiled("aot_eager")(torch.func.grad(lambda x: fake_quant(x).square().sum()))(x)
    assert torch.equal(gradient, 2 * round_trip(x))


@pytest.mark.parametrize(("ends", "mask"), [(ENDS, IN_GROUPS), (torch.tensor([2, 2, 6]), 1)])
def test_dual_tensors_and_changing_the_result_in_place(ends, mask):
    x, direction = torch.randn(6, 4, requires_grad=True), torch.randn(6, 4)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, direction.clone())
        doubled = grouped_fake_quant(dual, SCALE, ends, padded=ends is ENDS)[0].mul_(2)
        assert torch.equal(forward_ad.unpack_dual(doubled).tangent, 2 * direction * mask)
        assert torch.equal(forward_ad.unpack_dual(dual).tangent, direction)
    assert torch.equal(torch.autograd.grad(doubled, x, direction)[0], 2 * direction * mask)


def test_vmap():
    xs, scales = torch.stack([awkward().detach() for _ in range(3)]), torch.rand(3, 3) + 0.5
    for in_dims, x, scale in [
        ((0, 0), xs, scales),
        ((0, None), xs, SCALE),
        ((None, 0), xs[0], scales),
    ]:
        expected = list(map(round_trip, x.expand(3, 6, 4), scale.expand(3, 3)))
        assert_same_bits(torch.vmap(fake_quant, in_dims)(x, scale), torch.stack(expected))


def test_functionalize_is_refused():
    with pytest.raises(RuntimeError, match="would drop the straight-through gradient"):
        torch.func.jacrev(torch.func.functionalize(fake_quant))(torch.randn(6, 4))


def test_per_sample_gradients():
    xs = torch.randn(3, 6, 4)
    gradients = torch.vmap(torch.func.grad(lambda x: fake_quant(x).square().sum()))(xs)
    assert torch.equal(gradients, torch.stack([2 * round_trip(x) for x in xs]))


def nested(x):
    return fake_quant(x.square()).square().sum()


def hessian_of_nested(x):
    diagonal = (8 * x.square() + 4 * round_trip(x.square())) * IN_GROUPS
    return diagonal.flatten().diag().view(6, 4, 6, 4)


@pytest.mark.parametrize("outer", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("inner", [torch.func.jacfwd, torch.func.jacrev])
def test_second_derivatives(outer, inner):
    x = torch.randn(6, 4)
    torch.testing.assert_close(outer(inner(nested))(x), hessian_of_nested(x))


def test_double_backward():
    x = torch.randn(6, 4)
    torch.testing.assert_close(torch.autograd.functional.hessian(nested, x), hessian_of_nested(x))


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_activation_checkpointing(use_reentrant):
    x = torch.randn(6, 4, requires_grad=True)
    checkpoint(lambda x: fake_quant(x).square(), x, use_reentrant=use_reentrant).sum().backward()
    assert torch.equal(x.grad, 2 * round_trip(x))
