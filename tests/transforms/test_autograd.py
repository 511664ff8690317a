"""Reverse mode, and the contexts that training wraps it in."""

import gc
import warnings
import weakref

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import torch_cann_ops as ops
from tests.records import BY_NAME
from tests.tensors import as_list, assert_same_bits
from torch_cann_ops import registry

from .calls import (
    bind,
    each_differentiable_op,
    each_op,
    float_samples,
    gradients,
    in_float64,
    replace,
    smooth_samples,
    spread,
    tensor_positions,
)


@each_differentiable_op
def test_first_and_second_order_match_finite_differences(record):
    for call in smooth_samples(record, 40):
        function, operands = bind(record.op, call, record.differentiable)
        inputs = [operand.requires_grad_() for operand in operands]
        if len(function(*inputs)) > 10:
            continue  # gradcheck's time is quadratic in the number of results
        torch.autograd.gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
        torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


@each_differentiable_op
def test_gradients_of_every_dtype_and_layout_match_float64(record):
    for call in float_samples(record):
        got = gradients(*bind(record.op, call, record.differentiable))
        want = gradients(*bind(record.op, in_float64(record, call), record.differentiable))
        for grad, exact in zip(got, want, strict=True):
            tolerance = max(torch.finfo(grad.dtype).eps, 1e-5)
            torch.testing.assert_close(grad.double(), exact, rtol=tolerance, atol=1e-5)


@each_differentiable_op
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_compiled_gradients_have_the_eager_bits(record, dynamic):
    for call in float_samples(record)[1 + dynamic :: 13][: 2 - dynamic]:
        torch.compiler.reset()
        function, operands = bind(record.function, call, record.differentiable)
        compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=dynamic)
        assert_same_bits(gradients(compiled, operands), gradients(function, operands), note=call)


def test_dynamo_stays_out_of_the_kernels_after_a_graph_break():
    def backend(graph_module, _):
        graphs.append(graph_module.code)
        return graph_module

    def function(x, sizes):
        return torch.ops.cann.split_v_dynamic(x * 2, sizes)[1] * 3

    torch.compiler.reset()
    graphs, sizes = [], torch.tensor([1, 2])
    compiled = torch.compile(function, backend=backend)
    assert gradients(lambda x: [compiled(x, sizes)], [torch.ones(3)])[0][0] == 0
    assert compiled(torch.ones(3), sizes).tolist() == [6, 6]
    assert all(" * " in code and "cann" not in code for code in graphs)


@pytest.mark.xdist_group("inductor")  # one worker pays for its start-up
def test_inductor_compiles_the_gradients():
    def model(x, divisor, sizes, dim):
        quotient = ops.div(ops.broadcast_to(x, (4, 6)), divisor)
        left, right = ops.split_v(quotient, [2, -1], 1)
        return left, ops.split_v(right, sizes)[0], *ops.split_v(quotient, sizes, dim)[1:]

    operands, indices = (torch.randn(6), torch.rand(2, 3) + 1), (torch.tensor([1, -1]),)
    compiled = torch.compile(model, fullgraph=True)
    for dim in torch.tensor([0, 1]):
        got, want = (
            gradients(lambda *args, f=f, dim=dim: f(*args, *indices, dim.clone()), operands)
            for f in (compiled, model)
        )
        torch.testing.assert_close(got, want)


@pytest.mark.npu
@each_differentiable_op
@pytest.mark.parametrize("order", [1, 2])
def test_npu_gradients_have_the_cpu_bits(record, order):
    # Autograd casts and adds with torch_npu's own ops, so it has only their dtypes.
    lacking = {torch.float64}
    if ops.explain("div", torch.bfloat16, torch.npu.get_device_name()).native == "unsupported":
        lacking.add(torch.bfloat16)
    for call in float_samples(record):
        dtypes = [call.args[position].dtype for position in record.differentiable]
        if lacking & {*dtypes, call.kwargs.get("out_dtype")}:
            continue
        if order == 2 and call.args[0].dim() > 8:
            continue  # autograd adds gradients with torch_npu's own op, which has CANN's limit
        with ops.settings(slow_path="allow"):
            got = gradients(*bind(record.op, call.to("npu"), record.differentiable), order)
        want = gradients(*bind(record.op, call, record.differentiable), order)
        assert_same_bits(got, want, note=call)


@pytest.mark.npu
@each_differentiable_op
def test_compiled_npu_gradients_have_the_cpu_bits(record):
    call = float_samples(record)[1]
    torch.compiler.reset()
    on_npu = call.to("npu", keep=record.may_stay_on_cpu)
    function, operands = bind(record.function, on_npu, record.differentiable)
    got = gradients(torch.compile(function, backend="aot_eager", fullgraph=True), operands)
    assert_same_bits(got, gradients(*bind(record.op, call, record.differentiable)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_tiles_are_summed_in_float32(dtype):
    # Each term is 2^17 or -2^17, past float16's range, and bfloat16 cannot add 2^6 to it.
    x = torch.tensor([2.0**11, -(2.0**11), 1.0], dtype=dtype)
    divisor = torch.tensor([2.0**-3], dtype=dtype, requires_grad=True)
    ops.div(x, divisor).backward(torch.ones_like(x))
    assert divisor.grad.tolist() == [-(2.0**6)]

    one = torch.ones((), dtype=dtype, requires_grad=True)
    ops.broadcast_to(one, [3]).backward(torch.tensor([4096.0, -4096.0, 1.0], dtype=dtype))
    assert one.grad == 1


@pytest.mark.parametrize("tile", [(), (1, 67), (5003, 1)], ids=str)
def test_gradients_do_not_depend_on_the_thread_count(tile, threads):
    x, divisor = torch.randn(5003, 67), torch.rand(tile) + 1

    def both(divisor):
        return ops.div(x, divisor), x * ops.broadcast_to(divisor, x.shape)

    results = []
    for count in (1, 3):
        with threads(count):
            results.append(gradients(both, [divisor]))
    assert_same_bits(*results)


def test_complex_gradients():
    x = torch.randn(3, 1, dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda x: tuple(ops.split_v(ops.broadcast_to(x, (2, 3, 3)), [1, 2], 1)), x
    )


def test_an_unused_piece_has_a_gradient_of_zero():
    x = torch.ones(5, requires_grad=True)
    ops.split_v(x, [1, 2, -1])[1].sum().backward()
    assert x.grad.tolist() == [0, 1, 1, 0, 0]


def test_sizes_and_dim_may_change_before_backward():
    x, sizes, dim = torch.ones(2, 2, requires_grad=True), torch.tensor([1, 1]), torch.tensor(1)
    first, _ = ops.split_v(x, sizes, dim)
    sizes.zero_(), dim.zero_()
    first.sum().backward()
    assert x.grad.tolist() == [[1, 0], [1, 0]]


@each_differentiable_op
def test_results_may_be_changed_in_place(record):
    function, operands = bind(record.op, float_samples(record)[0], record.differentiable)
    got = gradients(lambda *args: [result.mul_(2) for result in function(*args)], operands)
    assert_same_bits(got, [2 * grad for grad in gradients(function, operands)])


def test_a_constant_divisor_does_not_keep_x_alive():
    x = torch.ones(4, requires_grad=True) * 2
    watcher, quotient = weakref.ref(x), ops.div(x, torch.ones(2))
    del x
    assert watcher() is None
    assert quotient.requires_grad


@pytest.mark.parametrize("name", ["argmin", "grouped_quant_max"])
@pytest.mark.parametrize("form", ["op", "composite"])
def test_results_that_are_not_differentiable_keep_no_graph(name, form):
    record = BY_NAME[name]
    kernel = record.op if form == "op" else registry.OPS[name].composite
    for call in spread(record.samples(), 20):
        positions = [p for p in tensor_positions(call) if call.args[p].is_floating_point()]
        function, operands = bind(kernel, call, positions)
        with warnings.catch_warnings(), forward_ad.dual_level():
            inputs = [forward_ad.make_dual(x.clone().requires_grad_(), x.clone()) for x in operands]
            warnings.simplefilter("error")
            results = function(*inputs)
            assert all(forward_ad.unpack_dual(result).tangent is None for result in results)
        assert not any(result.requires_grad for result in results)
        record.check(call, results)
    watchers = [weakref.ref(tensor) for tensor in inputs]
    del inputs
    gc.collect()
    assert not any(watcher() for watcher in watchers)


@pytest.mark.parametrize("position", [0, 1], ids=["y", "scale"])
def test_grouped_dequant_refuses_to_be_differentiated(position):
    args = [torch.ones(2, 2).to(torch.float8_e5m2), torch.ones(1), torch.tensor([2])]
    args[position].requires_grad_()
    values = ops.grouped_dequant(*args)
    assert values.tolist() == [[1, 1], [1, 1]]
    with pytest.raises(NotImplementedError, match="grouped_dequant: a derivative was asked for"):
        values.sum().backward()


@each_op
@pytest.mark.parametrize("device", ["cpu", pytest.param("npu", marks=pytest.mark.npu)])
def test_autocast_changes_nothing(record, device):
    for call in spread(record.samples(), 20):
        with torch.autocast(device, torch.float16), ops.settings(slow_path="allow"):
            result = call.to(device)(record.function)
        record.check(call, result)


@each_differentiable_op
def test_autocast_changes_no_gradient(record):
    function, operands = bind(record.op, float_samples(record)[0], record.differentiable)
    with torch.autocast("cpu", torch.bfloat16):
        got = gradients(function, operands)
    assert_same_bits(got, gradients(function, operands))


@each_op
@pytest.mark.parametrize("context", [torch.inference_mode, torch.no_grad])
def test_without_gradients(record, context):
    call = record.samples()[0]
    inputs = [call.args[position].detach().requires_grad_() for position in record.differentiable]
    with context():
        result = replace(call, record.differentiable, inputs)(record.function)
    assert not any(tensor.requires_grad for tensor in as_list(result))
    record.check(call, result)


@each_op
def test_inference_tensors_are_taken_outside_inference_mode(record):
    call = record.samples()[0]
    with torch.inference_mode():
        first = call.args[0].clone()
    record.check(call, replace(call, [0], [first])(record.function))


@each_op
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(record, reentrant):
    call = next(c for c in record.samples() if all(r.numel() for r in as_list(c(record.op))))
    function, operands = bind(record.function, call, record.differentiable)

    def layer(weight, *operands):
        return tuple((result.float() * weight).sin() for result in function(*operands))

    def checkpointed(*args):
        return checkpoint(layer, *args, use_reentrant=reentrant)

    def train(function):
        inputs = [x.detach().requires_grad_() for x in (torch.tensor(0.5), *operands)]
        sum(result.nansum() for result in function(*inputs)).backward()
        return [x.grad for x in inputs]

    assert_same_bits(train(checkpointed), train(layer))
