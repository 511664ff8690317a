"""Delayed scaling on an NPU chooses the CPU's scales, on the AI Core, without waiting."""

import math

import pytest
import torch
from torch import nn

from tests import standin
from tests.tensors import assert_same_bits
from torch_cann_ops import DelayedScaling, explain, update_scales
from torch_cann_ops.scaling.amax import NONFINITE, to_bits

from .steps import E4M3FN, state

pytestmark = [pytest.mark.npu, pytest.mark.filterwarnings("ignore:.*runs on the host")]

COUNTS = [2, 0, 2, 2, 2, 2, 0]


def make_input(dtype):
    """Groups that are ordinary, empty, zero, tiny, NaN, infinite and empty, then padding."""
    x = torch.randn(12, 8) * 10
    x[2:4] = 0
    x[4:6] *= 1e-7 if dtype == torch.float16 else 1e-39
    x[7, 3], x[9, 3] = math.nan, math.inf
    return x.to(dtype)


def make_groups(group_list_type):
    return torch.tensor(COUNTS) if group_list_type == 1 else torch.tensor(COUNTS).cumsum(0)


def is_older_chip():
    """Those run the grouped ops on the host, with a warning, and cannot cast bfloat16."""
    return explain("grouped_quant_max", torch.float32, torch.npu.get_device_name()).engine == "host"


def train_step(scaling, x, group_list):
    x = x.detach().requires_grad_()
    x_hat = scaling(x, group_list)
    x_hat.backward(x_hat.detach())
    y, scale = scaling.quantize(x, group_list)
    update_scales(scaling)
    return [x_hat, x.grad, y, scale]


@pytest.mark.parametrize(
    ("dst_type", "group_list_type", "groups_on"), [(34, 0, "npu"), (35, 1, "cpu"), (36, 1, "npu")]
)
def test_matches_the_cpu(dst_type, group_list_type, groups_on):
    options = {"amax_history_len": 2, "group_list_type": group_list_type, "padded": True}
    on_cpu, on_npu = (DelayedScaling(7, dst_type, **options) for _ in range(2))
    on_npu.to("npu", torch.float16)
    group_list = make_groups(group_list_type)
    dtypes = [torch.float32, torch.float16] + ([] if is_older_chip() else [torch.bfloat16])
    for dtype in dtypes * 2:
        x = make_input(dtype)
        results = train_step(on_npu, x.to("npu"), group_list.to(groups_on))
        assert_same_bits(results, train_step(on_cpu, x, group_list))
        assert_same_bits(state(on_npu), state(on_cpu))
        assert on_npu.nonfinite.cpu().tolist() == [False] * 4 + [True, True, False]


def test_state_crosses_devices_between_micro_batches():
    on_cpu, moved, loaded = (DelayedScaling(7, E4M3FN, padded=True) for _ in range(3))
    on_cpu(make_input(torch.float32), make_groups(0))
    loaded.to("npu").load_state_dict(on_cpu.state_dict())
    moved.load_state_dict(loaded.state_dict())
    update_scales(nn.ModuleList([on_cpu, moved.to("npu"), loaded]))
    assert_same_bits(state(moved) + state(loaded), state(on_cpu) * 2)


@pytest.mark.standin
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("group_list_type", [0, 1])
@pytest.mark.parametrize("groups_on", ["npu", "cpu"])
def test_step_never_waits_and_stays_on_the_ai_core(dtype, group_list_type, groups_on):
    scaling = DelayedScaling(7, E4M3FN, group_list_type=group_list_type, padded=True).to("npu")
    inputs = make_input(dtype).to("npu"), make_groups(group_list_type).to(groups_on)
    train_step(scaling, *inputs)  # the first call may upload constants
    with standin.record() as seen:
        if not is_older_chip():
            train_step(scaling, *inputs)
        scaling.update()
    assert seen.launches
    assert seen.synchronizations == 0
    assert [launch for launch in seen.launches if launch.uses_ai_cpu] == []


@pytest.mark.standin
@pytest.mark.played_as("Ascend910B")
def test_a_call_takes_few_launches():
    scaling = DelayedScaling(7, E4M3FN).to("npu")
    inputs = torch.ones(10, 8).bfloat16().to("npu"), make_groups(0).to("npu")
    with standin.record() as seen:
        scaling(*inputs)
    assert len(seen.launches) <= 45


@pytest.mark.standin
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_recording_amax_widens_no_integer(dtype):
    amax, x = torch.ones(1, dtype=dtype).to("npu"), torch.ones(1, 2, dtype=dtype).to("npu")
    with standin.record() as seen:
        to_bits(amax, x, torch.tensor([1]), 0)
    assert [launch for launch in seen.launches if launch.uses_ai_cpu or launch.widens] == []


@pytest.mark.parametrize("compiled", [False, True])
def test_only_the_950_looks_for_a_hidden_nan(compiled):
    x = torch.ones(1, 2, dtype=torch.float16).to("npu")
    amax, ends = torch.zeros(1, dtype=torch.float16).to("npu"), torch.tensor([1])
    record = torch.compile(to_bits, backend="eager", fullgraph=True) if compiled else to_bits
    is_950 = torch.npu.get_device_name().startswith("Ascend950")
    assert record(amax, x, ends, 0).item() == (NONFINITE if is_950 else 0)
