"""The graphs that torchair builds from our converters, run by an interpreter in place of GE."""

import pytest
import torch

import torch_cann_ops as cann
from tests import casts
from tests.npu.common import to_cpu
from tests.standin import graph_engine
from tests.tensors import assert_same_bits
from torch_cann_ops.scaling import recomputation

pytestmark = [
    pytest.mark.standin,
    pytest.mark.played_as("Ascend950"),
    pytest.mark.filterwarnings("error:infer and generate sym shape failed"),
]


@pytest.fixture(autouse=True)
def _graph_engine():
    graph_engine.install()
    graph_engine.Graph.loaded.clear()
    torch.compiler.reset()


def compiled(function, dynamic=False):
    run = torch.compile(function, backend="npu", fullgraph=True, dynamic=dynamic)
    return lambda *tensors: to_cpu(run(*(tensor.npu() for tensor in tensors)))


def argmins(x, scalar):
    return (
        cann.argmin(x),
        cann.argmin(x, keepdim=True),
        cann.argmin(x, -1),
        cann.argmin(x, 0, True, out_dtype=torch.int32),
        cann.argmin(scalar, 0, True),
    )


def copies(x, row):
    return (
        cann.broadcast_to(x, [2, -1, -1]),
        cann.broadcast_to(row, [-1, x.shape[0], x.shape[0], -1]),
        *cann.split_v(x, [1, 0, -1], -1),
        *cann.split_v(x, [x.shape[0] - 2, 2]),
        *cann.split_v(x, [-1]),
    )


def quotients(x, tile, row, narrow, column):
    return (
        cann.div(x, tile),
        cann.div(x, row, out_dtype=torch.float64),
        cann.div(narrow, column),
        cann.div(narrow, tile, out_dtype=torch.float32),
    )


def quantised(x, scale, ends, counts):
    options = {"group_list_type": 1, "padded": True}
    return (
        *cann.grouped_quant_max(x, scale, ends),
        *cann.grouped_quant_max(x, scale, counts, "hybrid", cann.hifloat8, **options),
        *cann.grouped_quant_max(x, scale, counts, dst_type=torch.float8_e4m3fn, **options),
    )


def groups(n):
    return torch.tensor([2.0, 0.5]), torch.tensor([1, n]), torch.tensor([2, 1], dtype=torch.int32)


PROGRAMS = {
    argmins: lambda n: [torch.randn(n, 3 * n), torch.randn(())],
    copies: lambda n: [torch.randn(n, 3 * n), torch.randn(1, 7)],
    quotients: lambda n: [
        torch.randn(n * n, 6),
        torch.randn(n, 3),
        torch.randn(6),
        torch.randn(n * n, 6).half(),
        torch.randn(n * n, 1).half(),
    ],
    quantised: lambda n: [torch.randn(n, 7).bfloat16(), *groups(n)],
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_graph_gives_the_cpus_bits(program, dynamic):
    run = compiled(program, dynamic)
    for n in (4, 5) if dynamic else (4,):
        inputs = PROGRAMS[program](n)
        assert_same_bits(run(*inputs), program(*inputs))
    assert len(graph_engine.Graph.loaded) == 1


def test_amax_of_an_empty_input_is_written_and_hifloat8_is_declared():
    def program(x, scale, ends):
        return cann.grouped_quant_max(x, scale, ends, dst_type=cann.hifloat8)

    inputs = torch.empty(3, 0).half(), *groups(3)[:2]
    assert_same_bits(compiled(program)(*inputs), program(*inputs))
    (graph,) = graph_engine.Graph.loaded
    (quantizer,) = (op for op in graph.op if op.type == "GroupedQuantMax")
    assert "dtype: DT_HIFLOAT8" in str(quantizer.output_desc[0])
    assert "_inference_rule" not in quantizer.attr


def refused():
    x, codes, (scale, ends, _) = (
        torch.ones(4, 2),
        torch.ones(4, 2).to(casts.TORCH_DTYPES[36]),
        groups(4),
    )
    sum_tiles = torch.ops.cann_internal.sum_tiles
    return {
        "grouped_dequant: GE has no": (cann.grouped_dequant, codes, scale, ends),
        "split_v_dynamic: GE has no": (cann.split_v, x, torch.tensor([1, 3])),
        "split_v_dynamic_dim: GE has no": (cann.split_v, x, torch.tensor([1, 3]), torch.tensor(0)),
        "sum_tiles: GE has no": (lambda x: sum_tiles(x, [2]), x),
        "split_v: x is torch.float8_e4m3fn": (lambda x: cann.split_v(x, [1, 3]), codes),
        "div: .* float64 to torch.float16": (cann.div, x.half(), x.double()),
        "grouped_quant_max: .* at most 384": (
            cann.grouped_quant_max,
            *(x, torch.ones(385), torch.full([385], 4)),
        ),
    }


@pytest.mark.parametrize(("message", "call"), refused().items(), ids=refused())
def test_what_ge_cannot_run_is_refused_by_name(message, call):
    function, *inputs = call
    with pytest.raises(Exception, match=f'{message}.*backend="npugraph_ex"'):
        compiled(function)(*inputs)


def test_grouped_quant_max_is_refused_before_cann_9_2(without):
    without("aclnnGroupedQuantMax")
    with pytest.raises(Exception, match=r"grouped_quant_max: .*lacks aclnnGroupedQ.*npugraph_ex"):
        compiled(cann.grouped_quant_max)(torch.ones(4, 2), *groups(4)[:2])


def test_delayed_scaling_adds_no_node_of_its_own():
    def step(x, scale):
        recomputation.note_call(scale)
        recomputation.note_update(scale)
        return cann.div(x, scale)

    x, scale = torch.randn(2, 3), torch.rand(3) + 1
    assert_same_bits(compiled(step)(x, scale), x / scale)
