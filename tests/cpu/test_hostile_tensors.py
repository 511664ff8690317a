"""Tensors and global state that a kernel on raw pointers could mistake for the ordinary."""

import re

import pytest
import torch

import torch_cann_ops
from tests.records import BY_NAME, OPAQUE, Call
from tests.tensors import assert_same_bits, random_bits

each_record = pytest.mark.parametrize("record", OPAQUE, ids=str)


def each_tensor_replaced(call, replace):
    for position, arg in enumerate(call.args):
        if isinstance(arg, torch.Tensor):
            args = [*call.args[:position], replace(arg), *call.args[position + 1 :]]
            yield position, Call(*args, **call.kwargs)


def all_tensors_replaced(call, replace):
    args = (replace(arg) if isinstance(arg, torch.Tensor) else arg for arg in call.args)
    return Call(*args, **call.kwargs)


def argument_name(record, position):
    return record.op._schema.arguments[position].name


def misaligned(tensor):
    """The same view, of memory that starts at an odd address."""
    if tensor.numel() == 0:
        return tensor
    data = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).numpy().tobytes()
    base = torch.frombuffer(bytearray(b"\0" + data), dtype=tensor.dtype, offset=1)
    return base.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


@each_record
@pytest.mark.usefixtures("isa")
def test_misaligned_memory(record):
    for call in record.samples():
        record.check(call, all_tensors_replaced(call, misaligned)(record.op))


@each_record
def test_parameters(record):
    def parameter(tensor):
        return torch.nn.Parameter(tensor, requires_grad=tensor.dtype == torch.float32)

    for call in record.samples():
        record.check(call, all_tensors_replaced(call, parameter)(record.op))


@each_record
def test_lazy_negation(record):
    def lazily_negated(tensor):
        if tensor.dtype != torch.float32:
            return tensor
        view = torch.complex(tensor, -tensor).conj().imag
        assert view.is_neg()
        return view

    for call in record.samples():
        result = all_tensors_replaced(call, lazily_negated)(record.op)
        assert_same_bits(result, call(record.reference))


def test_lazy_conjugation():
    x = torch.tensor([1 + 2j, 3 - 4j]).conj()
    assert torch_cann_ops.broadcast_to(x, [1, 2]).tolist() == [[1 - 2j, 3 + 4j]]
    assert [piece.item() for piece in torch_cann_ops.split_v(x, [1, 1])] == [1 - 2j, 3 + 4j]


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("count", [1, 2])
def test_flushing_denormals_changes_nothing(count, threads):
    tiny = random_bits((4, 2**15), torch.int32).bitwise_and(0x7FFFFF).view(torch.float32)
    huge, ends = torch.tensor([2.0**127]), torch.tensor([4])
    calls = {
        "argmin": Call(tiny, 1),
        "div": Call(tiny, torch.tensor([3.0])),
        "grouped_quant_max": Call(tiny, huge, ends),
        "grouped_dequant": Call(random_bits(tiny.shape, torch.uint8), huge, ends),
    }
    with threads(count):
        tiny.abs()  # starts the workers, which would otherwise inherit the mode for good
        assert torch.set_flush_denormal(True)
        try:
            results = {name: call(BY_NAME[name].op) for name, call in calls.items()}
            assert not (tiny[0, :100] * 1.5).any(), "the caller's mode must be put back"
        finally:
            torch.set_flush_denormal(False)
    for name, call in calls.items():
        BY_NAME[name].check(call, results[name])


@each_record
def test_changed_default_dtype_and_device(record):
    calls = record.samples()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"):
            results = [call(record.function) for call in calls]
    finally:
        torch.set_default_dtype(torch.float32)
    for call, result in zip(calls, results, strict=True):
        record.check(call, result)


@each_record
def test_an_operand_on_another_device_is_refused(record):
    call = record.samples()[0]
    for position, mixed in each_tensor_replaced(call, lambda tensor: tensor.to("meta")):
        if position > 0:
            with pytest.raises(RuntimeError, match=f"{argument_name(record, position)} is on meta"):
                mixed(record.op)


KINDS = {
    "torch.sparse_coo": lambda tensor: torch.ones(2, 2).to_sparse(),
    "torch.sparse_csr": lambda tensor: torch.ones(2, 2).to_sparse_csr(),
    "nested": lambda tensor: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]),
    "quantized": lambda tensor: torch.quantize_per_tensor(torch.ones(2, 2), 1.0, 0, torch.qint8),
}


@each_record
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tensors_that_are_not_dense_are_refused(record, kind):
    for position, call in each_tensor_replaced(record.samples()[0], KINDS[kind]):
        words = f"{argument_name(record, position)} is a {kind} tensor, but must be a plain dense"
        with pytest.raises(RuntimeError, match=re.escape(words)):
            call(record.op)


@each_record
def test_jagged_tensors_are_refused(record):
    jagged = torch.nested.nested_tensor([torch.ones(2, 2), torch.ones(3, 2)], layout=torch.jagged)
    call = record.samples()[0]
    with pytest.raises(RuntimeError, match=f"{argument_name(record, 0)} is a nested tensor"):
        record.op(jagged, *call.args[1:])


@each_record
@pytest.mark.parametrize("kept_bytes", [0, 1])
def test_freed_storage_is_refused(record, kept_bytes):
    def freed(tensor):
        tensor = tensor.clone()
        tensor.untyped_storage().resize_(kept_bytes)
        return tensor

    for position, call in each_tensor_replaced(record.samples()[0], freed):
        with pytest.raises(RuntimeError, match=f"{argument_name(record, position)} needs .* bytes"):
            call(record.op)


def test_more_dims_than_pytorch_usually_takes():
    x = torch.arange(6.0).view(*[1] * 98, 2, 3).mT
    assert torch_cann_ops.argmin(x, -1).flatten().tolist() == [0, 0, 0]
    assert torch_cann_ops.div(x, x).shape == x.shape
    assert torch_cann_ops.broadcast_to(x, x.shape).view(-1).tolist() == [0, 3, 1, 4, 2, 5]
