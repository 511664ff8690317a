"""`audit(all_ops=True)` and `explain` for PyTorch's ops, with no NPU."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import torch_cann_ops as cann
from tests.lines import here
from tests.records import TWINS
from tests.records.twin import copied, mapped, tensors_of
from tests.tensors import FLOATS
from torch_cann_ops import SlowPathError, audit, explain

SOC = "910B"
aten = torch.ops.aten

pytestmark = pytest.mark.skipif(hasattr(torch, "npu"), reason="only calls on an NPU would count")


def ops_in(report):
    return [route.op.removeprefix("aten::") for route in report]


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
def test_calls_are_recorded_and_views_and_allocations_are_not(device, mode):
    with mode():
        x = torch.ones(4, 4, dtype=torch.int64, device=device)
        with audit(SOC, all_ops=True) as report:
            x.t()[0].reshape(2, 2).new_empty(3).detach()
            x.cumsum(0), x.argsort(), x.float().cumsum(0)
    assert ops_in(report) == ["cumsum", "sort", "_to_copy", "cumsum"]
    assert [route.site for route in report] == [here(-2), here(-2), None, None]
    assert report[0] == explain("aten::cumsum", torch.int64, SOC)
    assert f"1 x {report[0]} Called at {here(-4)}. {report[0].advice}" in str(report)


def test_our_ops_are_one_call_each_way():
    x, gamma = torch.ones(2, 8, requires_grad=True), torch.ones(8)
    grad, wide = torch.ones(2, 8), torch.ones(2, dtype=torch.float64)
    with audit(SOC) as ours, audit(SOC, all_ops=True) as outer, audit("950", all_ops=True) as inner:
        torch.autograd.grad(cann.rms_norm(x, gamma)[0], x, grad)
        with torch.inference_mode():
            cann.rms_norm(grad, gamma)
        cann.argmin(wide)
        grad.neg()
    assert ops_in(ours) == ["rms_norm", "rms_norm_backward", "rms_norm", "argmin"]
    assert ops_in(outer) == ops_in(inner) == [*ops_in(ours), "neg"]
    assert ours[-1].site == here(-4)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_what_we_build_from_other_ops_is_seen_as_a_card_would_run_it(device):
    x = torch.randn(2, 32, device=device, requires_grad=True)
    with audit(SOC, all_ops=True) as report:
        y = cann.fake_quant(x, torch.float8_e4m3fn)
        cann.broadcast_to(y, (2, 2, 32)).sum().backward()
    assert {route.engine for route in report} == {"ai_core"}
    assert device == "meta" or torch.equal(y, cann.fake_quant(x, torch.float8_e4m3fn))


@pytest.mark.parametrize("twin", TWINS, ids=str)
def test_nothing_inside_a_twin_or_its_derivative_is_seen(twin):
    call = copied(twin.samples()[0])
    if not twin.in_place:
        call = mapped(lambda x: x.requires_grad_(x.dtype in FLOATS), call)
    inputs = [x for x in tensors_of(call) if x.requires_grad]
    with audit(SOC, all_ops=True) as report:
        results = [y for y in twin.run(twin.function, call) if y.requires_grad]
        if has_backward := results and "gradient" not in twin.lacks:
            torch.autograd.grad(results[0], inputs, results[0].detach(), allow_unused=True)
    name = twin.facts.name
    assert ops_in(report) == ([name, f"{name}_backward"] if has_backward else [name])


def test_strict_raises_before_a_slow_or_refused_call_runs_and_lets_a_wait_pass():
    counts, deep = torch.ones(3, dtype=torch.int64), torch.ones([2] * 9)
    with audit(SOC, strict=True, all_ops=True) as report:
        with pytest.raises(SlowPathError, match=r"aten::cumsum_: .* the AI CPU.* Write .* strict"):
            counts.cumsum_(0)
        with pytest.raises(
            SlowPathError, match="aten::add: on Ascend910B4, this call in float32 is refused"
        ):
            deep + deep
        assert counts[2].item() == 1
    assert [(route.engine, route.waits) for route in report] == [
        *(("ai_cpu", False), ("refused", False), ("transfer", True))
    ]
    assert report.slow == report[:1]


def test_a_strict_audit_that_saw_no_call_warns():
    with pytest.warns(UserWarning, match="saw no call.*all_ops=True") as caught:  # noqa: SIM117
        with audit(SOC, strict=True):
            torch.ones(3).cumsum(0)
    assert caught[0].filename == __file__


def test_the_cpu_is_the_host_beside_meta_tensors():
    x, index = torch.ones(4, device="meta"), torch.tensor([0, 1])
    with audit(SOC, all_ops=True) as report:
        x[index.to("meta")], x[index], torch.tensor([1.0], device="meta")
    assert ops_in(report)[:3] == ["_to_copy", "index", "index"]
    assert [route.waits for route in report[:3]] == [True, False, True]


@pytest.mark.parametrize("recompute", [False, True])
def test_a_backward_op_has_the_line_of_its_forward(recompute):
    def model(x):
        y = x.cumsum(0)
        y.argmax()  # makes no node
        return y.sin()

    x = torch.ones(3, dtype=torch.float64, requires_grad=True)
    with audit(SOC, all_ops=True) as report:
        y = checkpoint(model, x, use_reentrant=False) if recompute else model(x)
        grad = torch.ones_like(y)
        report.clear()
        y.backward(grad)
    sites = {route.op: route.site for route in report}
    assert (sites["aten::cumsum"], sites["aten::cos"]) == (here(-11), here(-9))


def test_compiled_code_is_seen_op_by_op_and_still_compiles_afterwards():
    graphs = []

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    def function(x):
        return (x + 1).cumsum(0)

    x = torch.arange(3)
    for compilations in (0, 1):
        with audit(SOC, all_ops=True) as report:
            function(x)
        assert (ops_in(report), report[1].site) == (["add", "cumsum"], here(-6))
        assert len(graphs) == compilations
        function(x)


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
def test_a_composite_that_torch_npu_keeps_whole_is_one_call(device, mode):
    classes, x = torch.arange(3, device=device), torch.ones(1, 2, 4, 8, device=device)
    with mode(), audit(SOC, strict=True, all_ops=True) as report:
        F.one_hot(classes, 3), x.repeat_interleave(2, dim=1)
        F.scaled_dot_product_attention(x, x, x, is_causal=True)
    assert ops_in(report) == ["one_hot", "repeat_interleave", "scaled_dot_product_attention"]
    assert not any(route.waits for route in report)
    assert not aten.one_hot.default.has_kernel_for_dispatch_key("AutogradCPU")


def test_a_custom_op_is_seen_as_its_parts_where_they_run():
    @torch.library.custom_op("audited::total", mutates_args=())
    def total(x: torch.Tensor) -> torch.Tensor:
        return x.cumsum(0)

    total.register_fake(torch.empty_like)
    on_cpu, on_meta = torch.arange(3), torch.arange(3, device="meta")
    with audit(SOC, all_ops=True) as report:
        total(on_cpu), total(on_meta)
    assert [(route.op, route.engine) for route in report] == [
        *(("aten::cumsum", "ai_cpu"), ("audited::total", "unknown"))
    ]


def test_other_threads_and_placeholders_are_not_seen():
    x = torch.arange(3)
    with audit(SOC, all_ops=True) as report, ThreadPoolExecutor(1) as pool:
        pool.submit(x.cumsum, 0).result()
        with torch._subclasses.FakeTensorMode():
            torch.arange(3).cumsum(0)
    assert not report


def test_explain_takes_an_op_in_any_form():
    forms = "aten::cumsum.default", "torch.ops.aten.cumsum", aten.cumsum, aten.cumsum.default
    (route,) = {explain(op, torch.int64, SOC) for op in ("aten::cumsum", *forms)}
    assert (route.op, route.dtype, route.engine) == ("aten::cumsum", torch.int64, "ai_cpu")
    forms = "argmin", "cann::argmin", torch.ops.cann.argmin, torch.ops.cann.argmin.default
    assert {explain(op, torch.int8, SOC).op for op in forms} == {"argmin"}


def test_explain_takes_the_ops_of_torch_npu():
    twin = explain("npu::npu_rms_norm", torch.float16, SOC)
    assert (twin.op, twin.engine) == ("npu::npu_rms_norm", "ai_core")
    assert explain("npu::npu_rms_norm", torch.int8, SOC).engine == "refused"
    assert explain("npu::npu_ciou", torch.float16, SOC).engine == "unknown"


@pytest.mark.parametrize(
    ("op", "error", "message"),
    [
        ("cumsum", ValueError, "For PyTorch's op, write 'aten::cumsum'"),
        ("npu_rms_norm", ValueError, "For torch_npu's op, write 'npu::npu_rms_norm'"),
        ("aten::cumsun", ValueError, "no such op. Did you mean 'aten::cumsum'"),
        ("aten::cumsum.nothing", ValueError, "the overloads of aten::cumsum are default, "),
        ("", ValueError, "op is '', but must be .*argmin, .* or have a prefix"),
        (torch.cumsum, TypeError, "but must be a name such as 'argmin' or 'aten::cumsum'"),
    ],
)
def test_explain_says_what_would_do(op, error, message):
    with pytest.raises(error, match=message):
        explain(op, torch.int64, SOC)
