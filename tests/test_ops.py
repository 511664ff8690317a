"""What every opaque op promises, checked from its record."""

import pytest
import torch

from tests.records import OPAQUE
from tests.tensors import as_list, to_bytes

pytestmark = pytest.mark.parametrize("record", OPAQUE, ids=str)


def layout(result):
    return [(tensor.shape, tensor.dtype, tensor.stride()) for tensor in as_list(result)]


def test_op_and_typed_function_match_the_reference(record):
    for call in record.samples():
        record.check(call, call(record.op))
        record.check(call, call(record.function))


def test_results_are_new_and_inputs_unchanged(record):
    for call in record.samples():
        inputs = [arg for arg in call.args if isinstance(arg, torch.Tensor)]
        before = [to_bytes(tensor).clone() for tensor in inputs]
        for kernel in (record.op, record.facts.composite):
            results = [result for result in as_list(call(kernel)) if result.numel()]
            storages = {tensor.untyped_storage().data_ptr() for tensor in results}
            assert len(storages) == len(results), call
            assert storages.isdisjoint(tensor.untyped_storage().data_ptr() for tensor in inputs)
        assert all(map(torch.equal, map(to_bytes, inputs), before)), call


def test_meta_describes_the_result(record):
    for call in record.samples():
        described = layout(call.to("meta", keep=record.may_stay_on_cpu)(record.op))
        assert described == layout(call(record.op)), call
        assert described == layout(call(record.facts.composite)), call


@pytest.mark.parametrize("backend", ["cpu", "meta", "composite"])
def test_bad_calls_are_refused_in_the_same_words(record, backend):
    kernel = record.facts.composite if backend == "composite" else record.op
    for bad in record.bad_calls():
        bad.check(kernel, "meta" if backend == "meta" else "cpu", keep=record.may_stay_on_cpu)
