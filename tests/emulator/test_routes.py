"""What the emulated 910B refuses, warns of, and records for `run`."""

import collections
import gc
import os
import threading
import tracemalloc
import warnings

import pytest
import torch
import torch.nn.functional as F
import torch_npu

import torch_cann_ops as cann
from tests.lines import here
from tests.records import TWINS
from tests.records.twin import copied, mapped, tensors_of
from tests.tensors import FLOATS

from .recording import lenient, recorded, waits_in
from .test_twins import function_of, taken


def found(results):
    return {(f.op, f.kind, str(f.site)): count for f, count in results.findings.items()}


def test_a_finding_has_its_line_its_test_and_its_count(request):
    counts = torch.arange(4, device="npu")
    with recorded() as results:
        for _ in range(3):
            counts.cumsum(0), counts.float().cumsum(0), counts.view(2, 2), counts.cpu().cumsum(0)
    assert found(results) == {
        ("aten::cumsum", "AI CPU", here(-2)): 3,
        ("aten::_to_copy", "waits", here(-3)): 3,
    }
    assert +results.calls == {"ai_core": 6, "ai_cpu": 3, "transfer": 3}
    assert {finding.test for finding in results.findings} == {request.node.nodeid}


def test_a_line_in_a_library_comes_with_the_users(tmp_path):
    path = tmp_path / "site-packages" / "library.py"
    library = {}
    exec(compile("def total(x):\n    return x.cumsum(0)", path, "exec"), library)
    counts = torch.arange(4, device="npu")
    with recorded() as results:
        library["total"](counts)
    (finding,) = results.findings
    assert (finding.site.path, finding.site.line, str(finding.caller)) == (str(path), 2, here(-2))


def test_a_refused_call_raises_before_it_runs_unless_the_card_is_lenient():
    x = torch.ones([2] * 9).npu()
    message = r"aten::add_: on Ascend910B4, this call in float32 is refused\. "
    message += ".* is predicted .* --lenient"
    with recorded() as results:
        with pytest.raises(RuntimeError, match=message):
            x.add_(x)
        with lenient():
            x.add_(x)
    assert x.cpu().unique().tolist() == [2]
    assert +results.calls == {"refused": 2}


def test_a_refusal_is_in_doubt_once_the_program_turns_on_jit_compile():
    x = torch.ones(2, 2, dtype=torch.int64).npu()
    torch.npu.set_compile_mode(jit_compile=True)
    try:
        with recorded() as results:
            x @ x
    finally:
        torch.npu.set_compile_mode(jit_compile=False)
    assert +results.calls == {"unknown": 1}
    with pytest.raises(RuntimeError, match="is refused"):
        x @ x


def test_doubt_does_not_raise():
    x = torch.ones(2, 4, device="npu")
    with recorded() as results:
        torch.normal(x, 1.0)  # CANN's code takes it on a 910B, and its manual does not.
    assert +results.calls == {"unknown": 1}


def test_a_host_fallback_warns_once_at_its_line(monkeypatch):
    monkeypatch.setattr("torch_cann_ops.emulator.routes.watcher._fallbacks", set())
    x = torch.ones(2, device="npu")
    with warnings.catch_warnings(record=True) as caught, recorded() as results:
        warnings.simplefilter("always")
        x.lgamma(), x.lgamma()
    (warning,) = caught
    assert f"{os.path.relpath(warning.filename)}:{warning.lineno}" == here(-2)
    assert "'aten::lgamma' is predicted to fall back to run on the CPU" in str(warning.message)
    assert (+results.calls, waits_in(results)) == ({"host": 2}, 2)


def test_a_backward_op_has_the_line_of_its_forward():
    x = torch.ones(3, dtype=torch.float64, device="npu", requires_grad=True)
    y = x.cumsum(0)
    grad = torch.ones_like(y)
    with recorded() as results:
        y.backward(grad)
    assert found(results)["aten::cumsum", "AI CPU", here(-4)] == 1


def test_so_does_that_of_a_write_to_a_view():
    x, mask = torch.ones(2, 3, device="npu", requires_grad=True), torch.ones(3, dtype=bool).npu()
    y = x.clone()
    y[0][mask] = x[1]
    with recorded() as results:
        y.backward(y.detach())
    assert {str(finding.site) for finding in results.findings} == {here(-3)}


def test_a_compiled_op_has_the_line_from_which_it_was_traced():
    def inner(x):
        return x.cumsum(0)

    x = torch.ones(3, dtype=torch.float64, device="npu", requires_grad=True)
    compiled = torch.compile(lambda x: inner(x.cos()), fullgraph=True)
    with recorded() as results:
        compiled(x).backward(x.detach())
    assert found(results)["aten::cumsum", "AI CPU", here(-6)] == 2
    assert found(results)["aten::cos", "AI CPU", here(-4)] == 1


def test_a_composite_that_torch_npu_keeps_whole_is_one_call():
    classes = torch.arange(3, device="npu")
    with recorded() as results:
        F.one_hot(classes, 3), classes.repeat_interleave(2, dim=0)
    assert (+results.calls, results.findings) == ({"ai_core": 2}, {})


def test_a_graphs_calls_count_at_capture_and_not_at_replay():
    counts, graph = torch.arange(3, device="npu"), torch.npu.NPUGraph()
    with recorded() as results, cann.audit("910B", all_ops=True) as report:
        with torch.npu.graph(graph):
            F.one_hot(counts.cumsum(0), 4).float()
        graph.replay()
    assert found(results) == {("aten::cumsum", "AI CPU", here(-2)): 1}
    assert results.calls.total() == len(report) == 3


def test_threads_lose_no_count():
    def work():
        for _ in range(200):
            counts.cumsum(0), counts.neg()

    counts = torch.arange(3, device="npu")
    with recorded() as results:
        threads = [threading.Thread(target=work) for _ in range(4)]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)
    assert +results.calls == {"ai_core": 800, "ai_cpu": 800}


@pytest.mark.parametrize("twin", [twin for twin in TWINS if taken(twin)], ids=str)
def test_a_twin_is_one_call_by_either_name_and_its_backward_is_one_more(twin):
    name, derivative = f"npu::{twin.facts.torch_npu_op}", twin.facts.card_derivative
    expected = [name, f"{name}_backward"] if derivative else [name]
    for function in (twin.function, function_of(twin)):
        call = copied(taken(twin)[0], "npu")
        if derivative:
            call = mapped(lambda x: x.requires_grad_(x.dtype in FLOATS), call)
            for constant in twin.constants_of(call).values():
                constant.requires_grad_(False)
        inputs = [x for x in tensors_of(call) if x.requires_grad]
        with recorded() as results, cann.audit("910B", all_ops=True) as report:
            outputs = twin.run(function, call)
            if derivative:
                y = outputs[derivative[0]]
                torch.autograd.grad(y, inputs, y.detach(), allow_unused=True)
        assert [route.op for route in report] == expected
        assert +results.calls == collections.Counter(route.engine for route in report)
        assert waits_in(results) == sum(route.waits for route in report)


def test_a_refused_twin_is_recorded_by_either_name():
    x = torch.ones(2, 8, dtype=torch.float64, device="npu")
    for function in (cann.rms_norm, torch_npu.npu_rms_norm):
        with cann.audit("910B", all_ops=True) as report:  # noqa: SIM117
            with pytest.raises(RuntimeError, match=r"npu::npu_rms_norm: .* float64 is refused"):
                function(x, x[0])
        assert [(route.engine, route.site) for route in report] == [("refused", here(-1))]


def test_long_lists_with_changing_scalars_are_not_kept():
    tensors = [*torch.ones(100, 2, device="npu")]
    torch._foreach_mul_(tensors, 1.0)
    tracemalloc.start()
    for step in range(20):
        torch._foreach_mul_(tensors, 1 / (step + 2))
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 50_000
