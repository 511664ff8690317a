"""The DTensor cases, which every rank runs."""

import functools
import itertools
import math
import traceback

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor.debug import CommDebugMode

import torch_cann_ops as ops
import torch_cann_ops.distributed
from tests.records import BY_NAME, OPAQUE, TWINS, BadCall, Call
from tests.records.twin import mapped, tensors_of
from tests.tensors import as_list, assert_same_bits, from_bytes, to_bytes

from .calls import DIFFERENTIABLE, bind, float_samples, replace, spread, weights_like


def own_part(tensor, mesh, placements):
    for mesh_dim, placement in enumerate(placements):
        if placement.is_shard():
            dim, count = placement.dim, mesh.size(mesh_dim)
            chunks = [*tensor.chunk(count, dim), *[tensor.narrow(dim, 0, 0)] * count]
            tensor = chunks[mesh.get_local_rank(mesh_dim)]
    return tensor


def shard(tensor, mesh, placements=None):
    """`distribute_tensor` for any dtype, from a tensor that every rank has."""
    placements = placements or [Replicate()] * mesh.ndim
    local = from_bytes(to_bytes(own_part(tensor, mesh, placements)).numpy(), tensor.dtype)
    stride = torch.empty(tensor.shape, device="meta").stride()
    return DTensor.from_local(local, mesh, placements, shape=tensor.shape, stride=stride)


def shardings(tensor, mesh):
    """Every way to shard the first three dims."""
    choices = [Replicate(), *map(Shard, range(min(tensor.dim(), 3)))]
    return [*itertools.product(choices, repeat=mesh.ndim)]


def distribute(record, call, mesh, *placements):
    """The call with its data as DTensors: the first with these placements, the rest replicated."""
    positions = [
        position
        for position, arg in enumerate(call.args)
        if isinstance(arg, torch.Tensor) and position not in record.may_stay_on_cpu
    ]
    pairs = itertools.zip_longest(positions, placements)
    return replace(call, positions, [shard(call.args[p], mesh, where) for p, where in pairs])


def assert_shards_match(results, wanted, note=""):
    for result, want in zip(as_list(results), as_list(wanted), strict=True):
        assert (result.shape, result.dtype) == (want.shape, want.dtype), note
        assert result.is_contiguous(), note
        assert not any(placement.is_partial() for placement in result.placements), note
        want = own_part(want, result.device_mesh, result.placements)
        assert_same_bits(result.to_local(), want, note=note)


def results_match_the_reference(record, mesh):
    for call in spread(record.samples(), 24):
        want = call(record.reference)
        for placements in shardings(call.args[0], mesh):
            result = distribute(record, call, mesh, placements)(record.function)
            assert_shards_match(result, want, f"{call} {placements}")


def bad_calls_are_refused_in_the_same_words(record, mesh):
    for bad in record.bad_calls():
        if bad.call.args[0].numel() < 1000:
            call = distribute(record, bad.call, mesh, shardings(bad.call.args[0], mesh)[-1])
            BadCall(call, bad.message, bad.error).check(record.op, keep=range(len(call.args)))


def gradients_match_one_process(record, mesh):
    for call in spread(float_samples(record), 6):
        function, operands = bind(record.op, call, record.differentiable)
        inputs = [operand.detach().requires_grad_() for operand in operands]
        results = function(*inputs)[-2:]  # so that some pieces get no gradient
        weights = weights_like(results)
        wanted = torch.autograd.grad(results, inputs, weights)
        for placements in itertools.product(*(shardings(x, mesh) for x in operands)):
            pairs = zip(operands, placements, strict=True)
            inputs = [shard(x, mesh, where).requires_grad_() for x, where in pairs]
            results = function(*inputs)[-2:]
            sharded = [shard(w, mesh, r.placements) for w, r in zip(weights, results, strict=True)]
            for grad, want in zip(
                torch.autograd.grad(results, inputs, sharded), wanted, strict=True
            ):
                tolerance = max(8 * torch.finfo(want.dtype).eps, 1e-5)
                torch.testing.assert_close(grad.full_tensor(), want, rtol=tolerance, atol=tolerance)


def compiled_calls_match_the_reference(record, mesh):
    call = record.samples()[1]
    sharded = distribute(record, call, mesh, [Shard(0)] * mesh.ndim)
    torch.compiler.reset()
    whole = torch.Tag.dynamic_output_shape not in record.op.tags
    result = sharded(torch.compile(record.function, backend="aot_eager", fullgraph=whole))
    assert_shards_match(result, call(record.reference))


def twins_are_right_or_raise(twin, mesh):
    def distributed(tensor):
        return shard(tensor, mesh, placements if tensor is first else None)

    call = twin.samples()[0]
    first = tensors_of(call)[0]
    for placements in shardings(first, mesh)[: None if twin.name == "rms_norm" else 2]:
        try:
            results = twin.run(twin.function, mapped(distributed, call))
        except (RuntimeError, AssertionError):
            if "DTensor" not in twin.lacks:
                raise
        else:
            twin.compare(call, [result.full_tensor() for result in results], where=placements)


def collectives_are_counted(mesh):
    x, groups = torch.randn(5, 7, 6), (torch.rand(3) + 1, torch.tensor([1, 1, 5]))
    codes, sizes = torch.randint(256, x.shape, dtype=torch.uint8), torch.tensor([2, -1])
    # For x replicated, and sharded along each dim in turn.
    cases = [
        ("argmin", Call(x, 1), [0, 0, 1, 0]),
        ("argmin", Call(x), [0, 1, 1, 1]),
        ("broadcast_to", Call(x[:, :1], [2, 5, 4, 6]), [0, 0, 1, 0]),
        ("split_v", Call(x, [2, -1], 1), [0, 0, 1, 0]),
        ("split_v_dynamic", Call(x, sizes, 2), [0, 0, 0, 1]),
        ("split_v_dynamic_dim", Call(x, sizes, torch.tensor(0)), [0, 1, 0, 0]),
        ("div", Call(x, torch.rand(7, 2)), [0, 0, 0, 0]),
        ("grouped_quant_max", Call(x, *groups), [0, 1, 1, 1]),
        ("grouped_dequant", Call(codes, *groups), [0, 0, 0, 0]),
    ]
    assert {name for name, _, _ in cases} == {record.name for record in OPAQUE}
    others = [Replicate()] * (mesh.ndim - 1)
    for name, call, counts in cases:
        for placement, count in zip([Replicate(), *map(Shard, range(3))], counts, strict=True):
            sharded = distribute(BY_NAME[name], call, mesh, [placement, *others])
            with CommDebugMode() as seen:
                result = sharded(BY_NAME[name].op)
            assert seen.get_total_counts() == count, (name, placement)
            assert_shards_match(result, call(BY_NAME[name].reference))
            if count == 0:
                assert as_list(result)[0].placements[0].is_shard() == placement.is_shard()


def a_sharded_divisor_is_not_gathered(mesh):
    call, everywhere = Call(torch.randn(3, 5), torch.rand(5)), mesh.ndim
    for placement in (Replicate(), Shard(1)):
        sharded = distribute(
            BY_NAME["div"], call, mesh, [placement] * everywhere, [Shard(0)] * everywhere
        )
        with CommDebugMode() as seen:
            result = sharded(ops.div)
        assert seen.get_total_counts() == 0
        assert_shards_match(result, call(BY_NAME["div"].reference))


def ties_nan_and_empty_shards(mesh):
    nan, inf, top = math.nan, math.inf, torch.iinfo(torch.int64).max
    matrices = [
        [[2.0, 2.0, 0.0], [-0.0, 2.0, 0.0], [0.0, 0.0, 2.0]],
        [[1.0, -inf, nan], [nan, 1.0, 1.0], [1.0, nan, nan]],
        [[inf, inf, inf]],
        [[top], [top]],
        [[2**60 + 1, 2**60 + 1, 2**60]],
    ]
    for x, dim in itertools.product(map(torch.tensor, matrices), (None, 0, 1)):
        for placements in shardings(x, mesh):
            assert_shards_match(ops.argmin(shard(x, mesh, placements), dim), x.argmin(dim), x)


def partial_sums_and_sharded_indices(mesh):
    x, size = torch.randint(-9, 9, (4, 6)).float(), mesh.size()
    terms = torch.randint(-9, 9, (size, 4, 6)).float()
    terms[0] += x - terms.sum(0)
    partial = DTensor.from_local(terms[dist.get_rank()], mesh, [Partial()] * mesh.ndim)
    with CommDebugMode() as seen:
        piece = ops.split_v(ops.broadcast_to(partial, [2, 4, 6]), [1, -1], 2)[1]
    assert seen.get_total_counts() == 0
    assert torch.equal(piece.full_tensor(), x[:, 1:].expand(2, 4, 5))
    assert_shards_match(ops.argmin(partial, 1), x.argmin(1))

    along_rows = [Shard(0)] * mesh.ndim
    call = Call(x, torch.tensor([1.0, 2.0, 3.0]), torch.tensor([1, 3, 4]))
    result = ops.grouped_quant_max(*(shard(arg, mesh, along_rows) for arg in call.args))
    assert_shards_match(result, call(BY_NAME["grouped_quant_max"].reference))
    sizes = shard(torch.tensor([1, 3]), mesh, along_rows)
    assert_shards_match(ops.split_v(shard(x, mesh), sizes), x.split([1, 3]))


def narrow_gradients_are_summed_before_they_are_rounded(mesh):
    along_rows = [Shard(0)] * mesh.ndim
    for dtype, values in (
        (torch.float16, [6e4, 6e4, -6e4, -6e4]),
        (torch.bfloat16, [256, 1, -256, 0]),
    ):
        terms, ones = (
            shard(torch.tensor(v, dtype=dtype), mesh, along_rows) for v in (values, [1] * 4)
        )
        one = shard(torch.ones(1, dtype=dtype), mesh).requires_grad_()
        (of_divisor,) = torch.autograd.grad(ops.div(terms, one), one, ones)
        (of_x,) = torch.autograd.grad(ops.broadcast_to(one, [4]), one, terms)
        assert (of_x.full_tensor(), of_divisor.full_tensor()) == (sum(values), -sum(values))


def plain_data_is_refused(mesh):
    x = torch.ones(4)
    with pytest.raises(RuntimeError, match="div: divisor is a plain tensor, but must be a DTensor"):
        ops.div(shard(x, mesh), x)
    with pytest.raises(RuntimeError, match="div: x is a plain tensor, but must be a DTensor"):
        ops.div(x, shard(x, mesh))
    assert_shards_match(ops.div(shard(x, mesh, [Shard(0)] * mesh.ndim), torch.tensor(2.0)), x / 2)


CASES = {
    **{
        f"{check.__name__}[{record}]": functools.partial(check, record)
        for check, records in (
            (results_match_the_reference, OPAQUE),
            (bad_calls_are_refused_in_the_same_words, OPAQUE),
            (compiled_calls_match_the_reference, OPAQUE),
            (gradients_match_one_process, DIFFERENTIABLE),
            (twins_are_right_or_raise, TWINS),
        )
        for record in records
    },
    **{
        check.__name__: check
        for check in (
            collectives_are_counted,
            a_sharded_divisor_is_not_gathered,
            ties_nan_and_empty_shards,
            partial_sums_and_sharded_indices,
            narrow_gradients_are_summed_before_they_are_rounded,
            plain_data_is_refused,
        )
    },
}


def run_cases(mesh_shape, rank):
    """The outcome of each case: None, or a traceback."""
    mesh, outcomes = init_device_mesh("cpu", mesh_shape), {}
    for name, case in CASES.items():
        torch.manual_seed(0)
        try:
            outcomes[name] = case(mesh)
        except (Exception, pytest.fail.Exception):
            outcomes[name] = traceback.format_exc()
    return outcomes
