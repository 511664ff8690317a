"""What every op promises, on an NPU, checked from its record."""

import pytest
import torch

from tests import standin
from tests.npu.common import assert_no_leak, check, observe
from tests.records import OPAQUE
from tests.tensors import as_list
from torch_cann_ops import settings

pytestmark = [
    pytest.mark.npu,
    pytest.mark.usefixtures("slow_paths_allowed"),
    pytest.mark.parametrize("record", OPAQUE, ids=str),
]


def test_samples(record):
    for call in record.samples():
        moved = call.to("npu")
        result = moved(record.op)
        check(record, call, result)
        inputs = [arg for arg in moved.args if isinstance(arg, torch.Tensor)]
        tensors = [tensor for tensor in (*inputs, *as_list(result)) if tensor.numel()]
        assert len({tensor.untyped_storage().data_ptr() for tensor in tensors}) == len(tensors), (
            call
        )


@pytest.mark.stress
def test_edges(record):
    for call in record.edges():
        check(record, call, call.to("npu")(record.op))


def test_bad_calls_are_refused_in_the_same_words(record):
    for bad in record.bad_calls():
        bad.check(record.op, "npu", keep=record.may_stay_on_cpu)
        with settings(check_values=True):
            bad.check(record.op, "npu")


@pytest.mark.standin
def test_bad_calls_launch_nothing(record):
    for bad in record.bad_calls():
        call = bad.call.to("npu", record.may_stay_on_cpu)
        with standin.record() as seen, pytest.raises(bad.error):
            call(record.op)
        assert not seen.launches, call


@pytest.mark.standin
def test_launches_are_those_that_audit_reports(record):
    for call in record.samples():
        result, route, seen = observe(call.to("npu", record.may_stay_on_cpu), record.op)
        check(record, call, result)
        note = f"{record}{call}: {route}"
        if route.engine == "host":
            assert not seen.launches, note
        elif call.args[0].numel() and all(map(torch.numel, as_list(result)[-1:])):
            assert any(launch.uses_ai_cpu for launch in seen.launches) == route.is_slow, note
            assert route.entry_point in (None, *seen.functions), note
            assert seen.synchronizations == 0, note
    assert_no_leak()


@pytest.mark.standin
@pytest.mark.played_as("Ascend910B")
def test_host_route(record, without):
    without("aclnnInplaceCopy")
    for call in record.samples()[::3]:
        result, route, _ = observe(call.to("npu"), record.op)
        check(record, call, result)
        assert route.engine == "host"
