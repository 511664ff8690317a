"""torch.func's derivatives, through the typed functions and on raw calls."""

import itertools

import pytest
import torch
from torch import func
from torch.autograd import forward_ad

import torch_cann_ops as ops
from tests.records import BY_NAME
from tests.tensors import assert_same_bits

from .calls import (
    bind,
    each_differentiable_op,
    float_samples,
    gradients,
    in_float64,
    smooth_samples,
    spread,
    weights_like,
)


def central_difference(function, operands, directions, step=1e-6):
    ahead, behind = (
        function(*(x + sign * step * v for x, v in zip(operands, directions, strict=True)))
        for sign in (1, -1)
    )
    return tuple((a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True))


def small_call(record):
    calls = smooth_samples(record, 100)
    return next(call for call in calls if 4 < call.args[0].numel() <= 24)


def cubic(function):
    """A scalar with derivatives of every order, even if `function` is linear."""
    return lambda *args: sum((k + 1) * (y**3).sum() for k, y in enumerate(function(*args)))


@each_differentiable_op
@pytest.mark.parametrize("form", ["function", "op"])
def test_jvp_matches_finite_differences_of_the_reference(record, form):
    for call in smooth_samples(record, 20):
        function, operands = bind(getattr(record, form), call, record.differentiable)
        directions = weights_like(operands)
        results, tangents = func.jvp(function, operands, directions)
        record.check(call, results)
        reference, _ = bind(record.reference, call, record.differentiable)
        torch.testing.assert_close(tangents, central_difference(reference, operands, directions))


@each_differentiable_op
def test_tangents_have_the_dtype_of_the_result(record):
    for call in spread(float_samples(record), 40):
        function, operands = bind(record.op, call, record.differentiable)
        operands = tuple(operand.clone() for operand in operands)
        results, tangents = func.jvp(function, operands, weights_like(operands))
        function, operands = bind(record.op, in_float64(record, call), record.differentiable)
        operands = tuple(operand.clone() for operand in operands)
        _, exact = func.jvp(function, operands, weights_like(operands))
        for result, tangent, want in zip(results, tangents, exact, strict=True):
            assert tangent.dtype == result.dtype
            tolerance = max(torch.finfo(result.dtype).eps, 1e-5)
            torch.testing.assert_close(tangent.double(), want, rtol=tolerance, atol=1e-5)


@each_differentiable_op
@pytest.mark.parametrize("form", ["function", "op"])
def test_grad_vjp_and_jacobians_match_autograd(record, form):
    for call in smooth_samples(record, 5):
        function, operands = bind(getattr(record, form), call, record.differentiable)
        results, pull_back = func.vjp(function, *operands)
        assert_same_bits(pull_back(weights_like(results)), gradients(function, operands))

    function, operands = bind(getattr(record, form), small_call(record), record.differentiable)
    every = tuple(range(len(operands)))
    want = torch.autograd.functional.jacobian(function, operands)
    torch.testing.assert_close(func.jacrev(function, every)(*operands), want)
    torch.testing.assert_close(func.jacfwd(function, every)(*operands), want)
    want = torch.autograd.functional.jacobian(cubic(function), operands)
    torch.testing.assert_close(func.grad(cubic(function), every)(*operands), want)
    for position in every:
        torch.testing.assert_close(
            func.jacfwd(cubic(function), position)(*operands), want[position]
        )


@each_differentiable_op
@pytest.mark.parametrize(
    ("outer", "inner"), list(itertools.product([func.jacfwd, func.jacrev], repeat=2))
)
def test_nested_modes_give_the_hessian(record, outer, inner):
    function, operands = bind(record.op, small_call(record), record.differentiable)
    want = torch.autograd.functional.hessian(cubic(function), operands)
    assert all(block.any() for row in want for block in row)
    for i, j in itertools.product(range(len(operands)), repeat=2):
        torch.testing.assert_close(outer(inner(cubic(function), i), j)(*operands), want[i][j])


@pytest.mark.parametrize("modes", list(itertools.product([func.jacfwd, func.jacrev], repeat=3)))
def test_third_derivative_of_a_quotient(modes):
    def derivative(divisor):
        return ops.div(torch.tensor([1.0, 2.0]), divisor).sum()

    for mode in modes:
        derivative = mode(derivative)
    assert derivative(torch.tensor(2.0)) == -6 * 3 / 2**4


@each_differentiable_op
def test_per_example_gradients(record):
    function, (first, *rest) = bind(record.op, small_call(record), record.differentiable)
    batch, gradient = torch.stack([first, first * 2, -first]), func.grad(cubic(function))
    got = torch.vmap(lambda x: gradient(x, *rest))(batch)
    torch.testing.assert_close(got, torch.stack([gradient(x, *rest) for x in batch]))


def test_no_grad_inside_a_transform_is_honoured():
    def function(x):
        with torch.no_grad():
            constant = ops.broadcast_to(x, [2])
        return (constant * x).sum()

    x = torch.tensor(3.0)
    assert (func.grad(function)(x), func.grad(func.grad(function))(x)) == (6, 0)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_compiled_transforms(backend):
    def function(x):
        return ops.split_v(ops.div(ops.broadcast_to(x, (2, 4)), x[:2]), [1, -1], 1)[1].sum()

    def by_dual_numbers(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.flip(0)))).tangent

    x = torch.tensor([1.0, 2.0, 3.0, 5.0])
    for derivative in (func.grad(function), func.jacfwd(function), by_dual_numbers):
        torch.compiler.reset()
        want = derivative(x)
        assert want.all()
        torch.testing.assert_close(torch.compile(derivative, backend=backend)(x), want)


@pytest.mark.parametrize("transform", [func.jacrev, func.jacfwd])
@pytest.mark.parametrize("name", ["argmin", "grouped_quant_max"])
def test_results_that_are_not_differentiable_are_constants(name, transform):
    record = BY_NAME[name]
    call = next(call for call in record.samples() if call.args[0].dtype == torch.float32)
    function, (x,) = bind(record.function, call, [0])
    factor = function(x)[-1].sum()
    got = transform(lambda x: x.sum() * function(x)[-1].sum())(x)
    assert torch.equal(got, torch.full_like(x, factor))


@pytest.mark.parametrize("transform", [func.jacrev, func.jacfwd])
def test_grouped_dequant_raises(transform):
    y, ends = torch.ones(2, 2, dtype=torch.uint8), torch.tensor([2])
    with pytest.raises(NotImplementedError, match="grouped_dequant: a derivative was asked for"):
        transform(lambda scale: ops.grouped_dequant(y, scale, ends))(torch.ones(1))
