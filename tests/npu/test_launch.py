"""Launches keep their place among torch_npu's streams, devices, threads and graphs."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import torch_cann_ops as cann
from tests import standin
from tests.npu.common import assert_no_leak, soc
from tests.tensors import assert_same_bits
from torch_cann_ops import audit
from torch_cann_ops.npu import aclnn

pytestmark = [pytest.mark.npu, pytest.mark.usefixtures("slow_paths_allowed")]

captures = pytest.mark.skipif(
    os.environ.get("TASK_QUEUE_ENABLE") == "2", reason="torch_npu cannot capture in that mode"
)


def inputs(rows=6):
    return torch.randn(rows, 8), torch.tensor([2.0, 0.5]), torch.tensor([2, rows])


def every_op(x, scale, ends):
    left, right = cann.split_v(-x, [2, -1], 1)
    quotient = cann.div(right, cann.broadcast_to(left, [2, -1, -1])[1])
    y, amax = cann.grouped_quant_max(quotient, scale, ends, dst_type=cann.hifloat8)
    return cann.argmin(quotient, 1), amax, cann.grouped_dequant(y, scale, ends)


def moved(tensors, device):
    return [tensor.to(device) for tensor in tensors]


@pytest.mark.usefixtures("launch_mode")
def test_order_against_queued_native_ops():
    x, results = torch.eye(8).npu(), []
    for step in range(200):
        # Inputs and workspaces are freed at once, so later launches reuse their memory.
        results.append(cann.argmin(x[step % 8] * -2.0, 0) + 1)
    assert [result.item() for result in results] == [step % 8 + 1 for step in range(200)]


@pytest.mark.standin
@pytest.mark.usefixtures("launch_mode")
def test_side_stream():
    tensors, side = inputs(), torch.npu.Stream()
    there = moved(tensors, "npu")
    with standin.record() as seen, torch.npu.stream(side):
        results = every_op(*there)
    torch.npu.current_stream().wait_stream(side)
    assert {launch.stream for launch in seen.launches} == {side.npu_stream}
    assert_same_bits(moved(results, "cpu"), every_op(*tensors))


@pytest.mark.standin
@pytest.mark.usefixtures("launch_mode")
def test_second_device():
    tensors = inputs()
    x, scale, _ = moved(tensors, "npu:1")
    with standin.record() as seen:
        results = every_op(x, scale, tensors[2])
    assert torch.npu.current_device() == 0
    assert {launch.device for launch in seen.launches} == {1}
    assert {result.device.index for result in results} == {1}
    assert_same_bits(moved(results, "cpu"), every_op(*tensors))
    with pytest.raises(RuntimeError, match=r"div: divisor is on npu:0, but .* device, npu:1"):
        cann.div(x, x.to("npu:0"))


@pytest.mark.usefixtures("launch_mode")
def test_new_threads():
    def work(x):
        return cann.argmin(cann.div(cann.split_v(x, [1, -1])[1], x[:1]), 1)

    tensors = [torch.randn(5, 8) for _ in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, moved(tensors, "npu")))
    assert_same_bits(moved(results, "cpu"), list(map(work, tensors)))


@captures
@pytest.mark.played_as("Ascend910B", "Ascend950")
@pytest.mark.usefixtures("launch_mode")
def test_graph_capture_and_replay():
    static, graph = moved(inputs(), "npu"), torch.npu.NPUGraph()
    every_op(*static)
    with torch.npu.graph(graph):
        results = every_op(*static)
        with pytest.raises(RuntimeError, match=r"group_list is on the CPU, .* Move it to npu:0"):
            cann.grouped_quant_max(*static[:2], torch.tensor([2, 6]))
    for first_end in (0, 5):
        tensors = inputs()
        tensors[2][0] = first_end
        for target, source in zip(static, tensors, strict=True):
            target.copy_(source)
        graph.replay()
        assert_same_bits(moved(results, "cpu"), every_op(*tensors))


@captures
@pytest.mark.played_as("Ascend910B", "Ascend950")
def test_a_call_that_waits_says_so_during_capture():
    x, scale, ends = moved(inputs(), "npu")
    sizes, dim, wide = moved(
        [torch.tensor([2, 4]), torch.tensor(0), torch.ones(()).double()], "npu"
    )
    half, codes, graph = x.half(), x.to(torch.uint8), torch.npu.NPUGraph()
    calls = {
        "split_v: size_splits is on npu:0.*Python ints": lambda: cann.split_v(x, sizes),
        "split_v: dim is on npu:0.*Python ints": lambda: cann.split_v(x, [2, 4], dim),
        "div: x is torch.float16 and takes the host route.*outside": lambda: cann.div(half, wide),
        "grouped_quant_max: group_list is on npu:0.*check_values=False": lambda: (
            cann.grouped_quant_max(x, scale, ends)
        ),
        "grouped_dequant: group_list is on npu:0.*check_values=False": lambda: cann.grouped_dequant(
            codes, scale, ends
        ),
    }
    with torch.npu.graph(graph), cann.settings(check_values=True):
        for message, call in calls.items():
            with pytest.raises(RuntimeError, match=message):
                call()
        pieces = cann.split_v(x, [2, 4])
    graph.replay()  # the capture has survived
    assert_same_bits(pieces[1].cpu(), x.cpu()[2:])


@pytest.mark.played_as("Ascend950")
def test_aot_eager():
    compiled = torch.compile(every_op, backend="aot_eager", fullgraph=True, dynamic=True)
    for rows in (6, 11):
        tensors = inputs(rows)
        with audit(soc()) as report:
            results = compiled(*moved(tensors, "npu"))
        assert len(report) == 6
        assert_same_bits(moved(results, "cpu"), every_op(*tensors))


@captures
@pytest.mark.standin
@pytest.mark.played_as("Ascend910B")
def test_npugraph_ex():
    compiled = torch.compile(every_op, backend="npugraph_ex", fullgraph=True, dynamic=False)
    for _ in range(3):
        tensors = inputs()
        there = moved(tensors, "npu")
        with standin.record() as seen:
            results = compiled(*there)
        assert_same_bits(moved(results, "cpu"), every_op(*tensors))
    assert "aclnnArgMin" not in seen.functions  # it was replayed


@pytest.mark.standin
@pytest.mark.usefixtures("launch_mode")
def test_failure_in_phase_one():
    x = torch.arange(4.0).npu()
    message = (
        r"split_v: aclnnSplitWithSizeGetWorkspaceSize failed with status 561002 "
        r"\(ACLNN_ERR_INNER_TILING_ERROR\): .*injected"
    )
    failure = standin.inject_failure("aclnnSplitWithSize", phase=1, status=561002)
    with failure, pytest.raises(aclnn.AclnnError, match=message):
        cann.split_v(x, [1, 3])
    assert_no_leak()
    assert cann.split_v(x, [1, 3])[1].tolist() == [1, 2, 3]


@pytest.mark.standin
def test_failure_in_phase_two_on_the_calling_thread(monkeypatch):
    """test_installations.py has a failure on the queue's thread."""
    monkeypatch.setenv(
        "TORCH_CANN_OPS_DIRECT_LAUNCH", str(int(os.environ["TASK_QUEUE_ENABLE"] != "0"))
    )
    monkeypatch.setattr(aclnn, "_launcher", aclnn._launcher.__wrapped__)
    x = -torch.arange(4.0).npu()
    message = (
        r"argmin: aclnnArgMin failed with status 361001 \(ACLNN_ERR_RUNTIME_ERROR\): .*injected"
    )
    failure = standin.inject_failure("aclnnArgMin", phase=2, status=361001)
    with failure, pytest.raises(aclnn.AclnnError, match=message):
        cann.argmin(x)
    assert_no_leak()
    assert cann.argmin(x).item() == 3


@pytest.mark.standin
@pytest.mark.parametrize("rounds", [100, pytest.param(2500, marks=pytest.mark.exhaustive)])
def test_no_leak_over_many_calls(rounds):
    x = torch.ones(2, 4).npu()
    dead, memory = standin.dead_handle_uses(), torch.npu.memory_allocated()
    for _ in range(rounds):
        cann.argmin(x, 1), cann.split_v(x, [1, 1]), cann.div(x, x), cann.broadcast_to(x, [2, 2, 4])
    torch.npu.synchronize()
    assert_no_leak()
    assert standin.dead_handle_uses() == dead
    assert torch.npu.memory_allocated() <= memory
