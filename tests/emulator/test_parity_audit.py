"""An audit sees the same on the emulated card and with the real torch_npu."""

import pytest
import torch

import torch_cann_ops as cann
from tests.lines import here

pytestmark = [pytest.mark.npu, pytest.mark.played_as("Ascend910B4")]


def seen(report):
    return [(route.op.removeprefix("aten::"), route.engine, route.waits) for route in report]


def test_only_calls_on_the_device_count():
    host = torch.arange(4)
    with cann.audit("910B", all_ops=True) as report:
        x = host.cumsum(0).npu()
        x.view(2, 2).t().new_empty(3), x.cumsum(0), x.float()
        x[0].item(), torch.tensor([1], device="npu")
    assert seen(report) == [
        ("_to_copy", "transfer", True),
        ("cumsum", "ai_cpu", False),
        ("_to_copy", "ai_core", False),
        ("_local_scalar_dense", "transfer", True),
        ("_to_copy", "transfer", True),
    ]
    assert [route.site for route in report[:3]] == [here(-10), here(-9), None]


def test_the_backward_pass_is_seen():
    x = torch.ones(3, device="npu", requires_grad=True)
    with cann.audit("910B", all_ops=True) as report:
        torch.autograd.grad(-x, x, x.detach())
    assert seen(report) == [("neg", "ai_core", False)] * 2


def test_a_strict_audit_stops_a_slow_call():
    x = torch.ones(3, dtype=torch.int64).npu()
    with pytest.raises(cann.SlowPathError), cann.audit("910B", strict=True, all_ops=True):
        x.cumsum_(0)
    assert x.tolist() == [1, 1, 1]


def test_a_twin_is_one_call_each_way_to_either_kind_of_audit():
    x, gamma = torch.ones(2, 32, device="npu", requires_grad=True), torch.ones(32, device="npu")
    with cann.audit("910B") as ours, cann.audit("910B", all_ops=True) as every:
        torch.autograd.grad(cann.rms_norm(x, gamma)[0], x, x.detach())
    expected = [(f"npu::npu_rms_norm{suffix}", "ai_core", False) for suffix in ("", "_backward")]
    assert seen(ours) == seen(every) == expected


def test_a_split_waits_for_sizes_on_the_device():
    x, sizes = torch.ones(4, device="npu"), torch.tensor([1, 3])
    on_device = sizes.npu()
    with cann.audit("910B", all_ops=True) as report:
        cann.split_v(x, sizes), cann.split_v(x, on_device)
    assert seen(report) == [("split_v", "ai_core", False), ("split_v", "ai_core", True)]


@pytest.mark.standin
def test_torch_npus_own_casts_are_casts_and_its_bookkeeping_is_no_call():
    x = torch.ones(4, device="npu")
    with cann.audit("910B", all_ops=True) as report:
        torch.ops.npu.get_npu_format(torch.ops.npu._npu_dtype_cast(x, torch.float16))
    assert seen(report) == [("_to_copy", "ai_core", False)]
