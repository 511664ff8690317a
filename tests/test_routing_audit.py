"""`audit`, with no NPU."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import torch_cann_ops as cann
from tests.records import OPAQUE
from tests.tensors import assert_same_bits
from torch_cann_ops import SlowPathError, audit, explain
from torch_cann_ops.explaining import typical_route
from torch_cann_ops.registry import OPS
from torch_cann_ops.routing import chips

SOC = "Ascend910B4"


def meta(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta")


def route_of(soc, function, *args, **kwargs):
    with audit(soc) as report:
        function(*args, **kwargs)
    (route,) = report
    return route


@pytest.mark.parametrize("record", OPAQUE, ids=str)
def test_each_call_is_recorded_once_and_keeps_its_result(record):
    for call in record.samples():
        expected = call(record.op)
        with audit(SOC) as report:
            assert_same_bits(call(record.function), expected)
            call.to("meta", keep=record.may_stay_on_cpu)(record.op)
        on_cpu, on_meta = report
        assert on_cpu == on_meta
        assert record.name.startswith(on_cpu.op)
        assert on_cpu.dtype == call.args[0].dtype


def test_the_plain_case_is_what_explain_says():
    x = torch.ones(4, 2, dtype=torch.float16)
    with audit(SOC) as report:
        cann.argmin(x), cann.broadcast_to(x, [2, 4, 2]), cann.split_v(x, [1, -1]), cann.div(x, x)
        cann.grouped_quant_max(x, torch.ones(1), torch.tensor([4]))
    ops = ["argmin", "broadcast_to", "split_v", "div", "grouped_quant_max"]
    assert report == [explain(op, torch.float16, SOC) for op in ops]


def test_routes_that_depend_on_sizes():
    assert route_of("Ascend310P3", cann.argmin, meta(2**31)).engine == "ai_core"
    assert route_of("Ascend310P3", cann.argmin, meta(2**31 + 1, 2), 0).engine == "host"
    assert route_of("Ascend310P3", cann.argmin, meta(2**31 + 1, 2), -1).engine == "ai_core"
    assert route_of(SOC, cann.argmin, meta(2**31 + 1)).engine == "ai_core"

    assert route_of(SOC, cann.split_v, meta(2**31 - 1), [1, -1]).engine == "ai_core"
    assert route_of(SOC, cann.split_v, meta(2**31 + 1), [1, -1]).engine == "composite"
    for sizes in ([4], [-1], [0, -1, 0], [4, -1]):
        assert route_of(SOC, cann.split_v, meta(4), sizes).entry_point == "aclnnInplaceCopy"

    def quantize(groups, **options):
        arguments = meta(9, 2), meta(groups), meta(groups, dtype=torch.int64)
        return route_of("Ascend950PR", cann.grouped_quant_max, *arguments, **options).engine

    assert (quantize(384), quantize(383, padded=True)) == ("ai_core", "ai_core")
    assert (quantize(385), quantize(384, padded=True)) == ("composite", "composite")


def test_routes_that_depend_on_other_operands():
    x, wide = torch.ones(2), torch.ones(2, dtype=torch.float64)
    assert route_of(SOC, cann.div, x, wide).engine == "ai_cpu"
    assert route_of(SOC, cann.div, x, x, out_dtype=torch.float64).engine == "ai_cpu"
    assert route_of(SOC, cann.div, x.half(), wide).engine == "host"
    assert route_of("Ascend910A", cann.div, x, x.bfloat16()).engine == "host"


@pytest.mark.parametrize(
    ("missing", "engines"),
    [
        ("aclnnArgMin", "host ai_core ai_core ai_core ai_core composite"),
        ("aclnnSplitWithSize", "ai_core ai_core composite ai_core ai_core composite"),
        ("aclnnDiv", "ai_core ai_core ai_core host ai_core composite"),
        ("aclnnGroupedQuantMax", "ai_core ai_core ai_core ai_core composite composite"),
        ("aclnnInplaceCopy", "host host host host host host"),
    ],
)
def test_routes_that_depend_on_the_installed_cann(missing, engines):
    chip = chips.named("Ascend950PR")._replace(missing=frozenset([missing]))
    names = ("argmin", "broadcast_to", "split_v", "div", "grouped_quant_max")
    found = [
        *(typical_route(OPS[name], torch.float32, chip) for name in names),
        typical_route(OPS["grouped_dequant"], torch.uint8, chip),
    ]
    assert [route.engine for route in found] == engines.split()


def test_strict_raises_on_a_slow_route_and_records_it():
    with audit(SOC, strict=True) as report:
        cann.argmin(torch.ones(2))
        with pytest.raises(SlowPathError) as caught:
            cann.argmin(torch.ones(2).double())
    assert str(caught.value) == (
        "argmin: on Ascend910B4, float64 runs on the AI CPU. No lossless cast of it reaches the "
        "AI Core. The audit is strict."
    )
    assert report.slow == report[1:] == [explain("argmin", torch.float64, SOC)]
    cann.argmin(torch.ones(2).double())
    assert len(report) == 2


def test_a_bad_call_keeps_its_own_error():
    with pytest.raises(IndexError, match="argmin: dim is 3"), audit(SOC, strict=True) as report:
        cann.argmin(torch.ones(2).double(), 3)
    assert str(report) == "no calls"


def test_audits_nest_and_leave_other_threads_alone():
    x = torch.ones(2, dtype=torch.int32)
    with audit(SOC) as outer, ThreadPoolExecutor(1) as pool:
        with audit("Ascend310P3") as inner:
            cann.argmin(x)
        cann.argmin(x)
        pool.submit(cann.argmin, x).result()
    assert [route.engine for route in inner] == ["ai_cpu"]
    assert str(outer) == "2 x argmin of int32 -> ai_core: The AI Core takes this dtype as it is."


def test_backward_is_seen():
    x = torch.ones(2, requires_grad=True)
    y = cann.div(x, torch.ones(2))
    with audit(SOC) as report:
        y.sum().backward()
    assert [route.op for route in report] == ["div"]


def test_compiled_code_is_seen_when_it_runs_and_not_when_it_is_traced():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    @torch.compile(backend=backend, fullgraph=True)
    def function(x):
        return cann.argmin(cann.split_v(x, [1, -1])[1])

    with audit(SOC) as report:
        function(torch.ones(3)), function(torch.ones(3))
    assert [route.op for route in report] == ["split_v", "argmin"] * 2
    assert len(graphs) == 1
