"""A launch is repeated only for a call that would have derived the same one."""

import itertools
import weakref

import pytest
import torch

import torch_cann_ops
from tests import standin
from tests.npu.common import check, in_private_format, soc
from tests.processes import run_python
from tests.records import BY_NAME, OPAQUE, Call
from tests.tensors import random_bits
from torch_cann_ops.npu import aclnn, replay

pytestmark = [pytest.mark.npu, pytest.mark.usefixtures("slow_paths_allowed")]
cann = torch.ops.cann


class Everything:
    def __contains__(self, _):
        return True


@pytest.fixture(autouse=True)
def _remembered_at_first_sight(monkeypatch):
    cann.argmin(torch.ones(1).npu())  # the call that first finds CANN leaves no trace
    monkeypatch.setattr(replay, "_seen", Everything())


def test_layouts_that_come_once_leave_no_plan(monkeypatch):
    monkeypatch.setattr(replay, "_seen", set())
    monkeypatch.setattr(replay, "_MAX_PLANS", 3)
    x = torch.ones(12).npu()
    for first in range(1, 12):
        cann.split_v(x, [first, -1])
    assert not replay.plans
    assert len(replay._seen) <= 3
    cann.split_v(x, [11, -1])
    assert len(replay.plans) == 1


def with_new_values(call):
    x, *rest = call.args
    fresh = random_bits((x.untyped_storage().nbytes() // x.element_size(),), x.dtype)
    return Call(fresh.as_strided(x.shape, x.stride(), x.storage_offset()), *rest, **call.kwargs)


@pytest.mark.parametrize("record", [r for r in OPAQUE if "grouped" not in r.name], ids=str)
def test_a_second_call_uses_its_own_tensors(record):
    kept = []  # so that no address is used twice
    for call in itertools.chain(record.samples(), map(with_new_values, record.samples())):
        kept.append(moved := call.to("npu"))
        kept.append(result := moved(record.op))
        check(record, call, result)
    assert any(replay.plans.values())


@pytest.mark.usefixtures("launch_mode")
@pytest.mark.parametrize(
    ("name", "rest"),
    [("argmin", [1]), ("broadcast_to", [[2, 4, 6]]), ("split_v", [[2, 4], 1]), ("div", [])],
)
def test_a_repeated_call_derives_nothing(name, rest, monkeypatch):
    def run():
        base, divisor = torch.randn(5, 6), [torch.randn(6)] * (name == "div")
        result = getattr(cann, name)(base.npu()[1:], *(d.npu() for d in divisor), *rest)
        check(BY_NAME[name], Call(base[1:], *divisor, *rest), result)

    run()
    monkeypatch.delattr(aclnn, "launch")
    run()


def test_other_arguments_are_told_apart():
    x = torch.randn(6, 6)
    on_npu = x.npu()
    calls = [((0,), {}), ((1,), {}), ((1, True), {}), ((None, True), {})]
    calls += [((1,), {"out_dtype": dtype}) for dtype in (torch.int32, torch.int64)]
    for args, kwargs in calls * 2:
        check(BY_NAME["argmin"], Call(x, *args, **kwargs), cann.argmin(on_npu, *args, **kwargs))
    for args in [([2, 4],), ([4, 2],), ([2, 4], 1), ([2, 3, 1],)] * 2:
        check(BY_NAME["split_v"], Call(x, *args), cann.split_v(on_npu, *args))


def test_dtypes_of_one_width_are_told_apart():
    x = torch.tensor([-1.0, -2.0, 3.0], dtype=torch.float16)
    for dtype in (torch.float16, torch.int16) * 2:
        assert cann.argmin(x.npu().view(dtype), 0).item() == x.view(dtype).argmin()


@pytest.mark.standin
def test_devices_are_told_apart():
    for current, device in [*itertools.product((0, 1), repeat=2)] * 2:
        x = torch.tensor([2.0, 1.0]).to(f"npu:{device}")
        with torch.npu.device(current), standin.record() as seen:
            result = cann.argmin(x, 0)
        assert (result.device, seen.launches[0].device, result.item()) == (x.device, device, 1)


def test_an_audit_sees_a_repeated_call():
    x = torch.ones(2, 2).npu()
    cann.argmin(x, 0)
    with torch_cann_ops.audit(soc()) as report:
        cann.argmin(x, 0)
    assert len(report) == 1


def test_plans_are_few_and_keep_no_tensor_alive(monkeypatch):
    monkeypatch.setattr(replay, "_MAX_PLANS", 3)
    for length in range(2, 12):
        x = torch.ones(length).npu()
        references = [weakref.ref(tensor) for tensor in (x, cann.argmin(x, 0), cann.argmin(x, 0))]
        del x
        assert [reference() for reference in references] == [None] * 3
        assert 0 < len(replay.plans) <= 3


@pytest.mark.standin
def test_running_out_of_memory_names_the_op():
    x, shape = torch.ones(1).npu(), [2**23]
    cann.broadcast_to(x, shape)
    torch.npu.empty_cache()
    torch.npu.set_per_process_memory_fraction(1e-9)
    try:
        with pytest.raises(RuntimeError, match="broadcast_to: cannot allocate"):
            cann.broadcast_to(x, shape)
    finally:
        torch.npu.set_per_process_memory_fraction(1.0)


def test_views_of_one_storage_are_told_apart():
    x = torch.randn(6, 6)
    on_npu = x.npu()
    for view in (lambda t: t[:3, :3], lambda t: t[1:4, :3], lambda t: t[:3, :3].T) * 2:
        check(BY_NAME["argmin"], Call(view(x), 1), cann.argmin(view(on_npu), 1))
    assert len(replay.plans) == 3  # a wrong offset would show only in the storage that CANN is told


def test_one_tensor_as_both_operands_is_not_remembered():
    x, y = torch.full((4,), 6.0).npu(), torch.full((4,), 2.0).npu()
    assert cann.div(x, x).tolist() == [1] * 4
    assert cann.div(x, y).tolist() == [3] * 4


def test_a_slow_route_is_refused_every_time():
    x = torch.ones(4, dtype=torch.float64).npu()
    cann.argmin(x, 0)
    with torch_cann_ops.settings(slow_path="error"), pytest.raises(torch_cann_ops.SlowPathError):
        cann.argmin(x, 0)


def test_freed_storage_is_refused_after_a_good_call():
    x = torch.ones(2, 2).npu()
    cann.argmin(x, 0)
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="its storage has only 0"):
        cann.argmin(x, 0)


@pytest.mark.played_as("Ascend910B", "Ascend950")
def test_a_private_format_is_told_from_a_plain_one():
    x = torch.randn(32, 64, dtype=torch.float16)
    plain, private = x.npu(), in_private_format(x)
    assert private.untyped_storage().nbytes() == plain.untyped_storage().nbytes()
    for tensor in (plain, private):
        check(BY_NAME["argmin"], Call(x, 1), cann.argmin(tensor, 1))


@pytest.mark.standin
@pytest.mark.played_as("Ascend950")
@pytest.mark.exhaustive
def test_a_captured_repeat_owns_its_workspace_when_blocking_turns_the_queue_off():
    script = """
        import torch, torch_cann_ops as cann

        x, graph = torch.tensor([3.0, 1.0, 2.0]).npu(), torch.npu.NPUGraph()
        for _ in range(3):
            cann.argmin(x, 0)
        with torch.npu.graph(graph):
            index = cann.argmin(x, 0)
        torch.npu.empty_cache()
        graph.replay()
        assert index.item() == 1
    """
    run_python(script, base=standin.environment(soc(), queue_mode=2), ASCEND_LAUNCH_BLOCKING="1")


@pytest.mark.standin
@pytest.mark.played_as("Ascend310P")
@pytest.mark.exhaustive
def test_a_repeat_that_fails_to_plan_on_the_queues_thread():
    script = """
        import pytest, torch, torch_cann_ops as cann
        from tests import standin

        x = torch.ones(3).npu()
        for _ in range(3):
            cann.argmin(x, 0)
        with pytest.raises(RuntimeError, match="(?s)cann::argmin/aclnnArgMin.*injected"):
            with standin.inject_failure("aclnnArgMin", phase=1, status=561002):
                cann.argmin(x, 0).item()
        assert standin.open_handles() == standin.Handles()
    """
    errors = run_python(script, base=standin.environment(soc(), queue_mode=2)).stderr
    assert "argmin: aclnnArgMinGetWorkspaceSize failed with status 561002" in errors
