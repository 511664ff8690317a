"""Calls take the routes that `explain` promises, and leave the AI Core only aloud."""

import warnings

import pytest
import torch

import torch_cann_ops as cann
from tests import casts, standin
from tests.npu.common import check, observe, soc
from tests.records import BY_NAME, OPAQUE, Call
from tests.tensors import ALL_DTYPES, random_bits, random_values
from torch_cann_ops import SlowPathError, SlowPathWarning, audit, explain, settings
from torch_cann_ops.npu import current_chip
from torch_cann_ops.routing import slow_paths

DTYPES = {op.name: op.facts.dtypes for op in OPAQUE if "dynamic" not in op.name}

pytestmark = pytest.mark.npu


def plain_call(op, dtype):
    x, groups = random_values((4, 6), dtype), (torch.tensor([2.0, 0.5]), torch.tensor([1, 4]))
    others = {
        "argmin": [1],
        "broadcast_to": [[3, 4, 6]],
        "split_v": [[2, 4], 1],
        "div": [random_values((2, 3), dtype)],
    }
    return Call(x, *others.get(op, groups))


@pytest.mark.standin
@pytest.mark.usefixtures("slow_paths_allowed")
@pytest.mark.parametrize("op", DTYPES)
def test_the_plain_case_runs_where_explain_says(op):
    assert current_chip().name == standin.soc()
    for dtype in DTYPES[op] or ALL_DTYPES:
        call = plain_call(op, dtype)
        result, route, seen = observe(call.to("npu"), BY_NAME[op].op)
        check(BY_NAME[op], call, result)
        assert route == explain(op, dtype, soc())
        assert (seen.synchronizations > 0) == (route.engine == "host"), route
        assert bool(seen.launches) == (route.engine != "host"), route
        assert any(launch.uses_ai_cpu for launch in seen.launches) == (route.engine == "ai_cpu")
        if route.entry_point:
            casts_first = op in ("argmin", "div") and route.carrier != dtype
            assert seen.functions == ["aclnnInplaceCopy"] * casts_first + [route.entry_point], route


@pytest.mark.standin
@pytest.mark.played_as("Ascend910B")
@pytest.mark.parametrize(("dst_type", "round_mode"), casts.MODES)
@pytest.mark.parametrize("decomposed", [False, True])
def test_the_composites_compute_in_int32(decomposed, dst_type, round_mode):
    quantize, dequantize = (
        cann.decomposition_table()[op] if decomposed else op
        for op in (torch.ops.cann.grouped_quant_max.default, torch.ops.cann.grouped_dequant.default)
    )
    call = Call(*plain_call("grouped_quant_max", torch.float32).args, round_mode, dst_type)
    moved = call.to("npu")
    with standin.record() as seen:
        results = moved(quantize)
        dequantize(results[0], *moved.args[1:3])
    check(BY_NAME["grouped_quant_max"], call, results)
    assert [launch.function for launch in seen.launches if launch.widens] == []


@pytest.mark.standin
@pytest.mark.played_as("Ascend910A", "Ascend310B")
def test_argmin_of_int8_launches_no_cast_on_the_ai_cpu():
    x = torch.tensor([3, -128, 127], dtype=torch.int8).npu()
    with standin.record() as native:
        x.argmin(0)
    assert native.launches[-1].uses_ai_cpu
    index, route, seen = observe(cann.argmin, x, 0)
    assert (index.item(), route.engine, route.carrier) == (1, "ai_core", torch.float32)
    assert not any(launch.uses_ai_cpu for launch in seen.launches)


def test_a_slow_route_warns_once_for_each_op_and_dtype(monkeypatch):
    monkeypatch.setattr(slow_paths, "_warned", set())
    x = torch.ones(3, dtype=torch.float64).npu()
    with cann.settings(slow_path="warn"), warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        cann.argmin(x), cann.argmin(x), cann.div(x, x), cann.broadcast_to(x, [2, 3])
    messages = [str(warning.message) for warning in seen if warning.category is SlowPathWarning]
    assert [message.split(". ")[0] for message in messages] == [
        f"{op}: on {soc()}, float64 runs on the AI CPU" for op in ("argmin", "div")
    ]


@pytest.mark.standin
def test_a_forbidden_route_launches_nothing(monkeypatch):
    x, wide = torch.ones(3).half().npu(), torch.ones(3).double().npu()
    monkeypatch.setenv("TORCH_CANN_OPS_SLOW_PATH", "error")
    with standin.record() as seen, pytest.raises(SlowPathError, match="runs on the host"):
        cann.div(x, wide)
    assert (seen.launches, seen.synchronizations) == ([], 0)


def test_audit_and_settings_reach_a_backward_pass_on_the_device():
    x = torch.ones(3, dtype=torch.float64).npu().requires_grad_()
    with cann.settings(slow_path="allow"):
        y = cann.div(x, x.detach())
        with audit(soc()) as report:
            y.backward(y.detach(), retain_graph=True)
    assert [route.engine for route in report] == ["ai_cpu"]
    with cann.settings(slow_path="error"), pytest.raises(SlowPathError):
        y.backward(y.detach())


@pytest.mark.standin
def test_without_split_with_size_each_piece_is_a_copy(without):
    without("aclnnSplitWithSize")
    call = Call(random_bits((7, 5), torch.int16).T, [2, 0, -1, 1], 1)
    result, route, seen = observe(call.to("npu"), cann.split_v)
    check(BY_NAME["split_v"], call, result)
    assert (route.engine, seen.functions) == ("composite", ["aclnnInplaceCopy"] * 3)


@pytest.mark.standin
@pytest.mark.played_as("Ascend910B")
def test_without_infinities_the_codecs_leave_the_device(monkeypatch, without):
    monkeypatch.setattr(torch.npu.utils, "is_support_inf_nan", lambda: False)
    without(None)
    arguments = torch.ones(2, 2).npu(), torch.ones(1).npu(), torch.tensor([2])
    with settings(slow_path="error"), pytest.raises(SlowPathError, match="inf/NaN mode off"):
        torch.ops.cann.grouped_quant_max(*arguments)
