"""What the generic tests of twins leave open about the quantisers."""

import pytest
import torch

import torch_cann_ops as cann
from tests.records import BY_NAME, Call, quantized
from tests.tensors import assert_same_bits
from torch_cann_ops.routing import chips

E4M3FN = torch.float8_e4m3fn


def on_card(name, soc, *args, **kwargs):
    facts = BY_NAME[name].facts
    return facts.compute(facts.definition_on(chips.named(soc)), facts.bind(args, kwargs))


@pytest.mark.parametrize(
    ("name", "socs"),
    [("dynamic_quant", ["950", "910B", "310P"]), ("dynamic_block_quant", ["950", "910B"])],
)
def test_each_chip_has_its_own_formula(name, socs):
    torch.manual_seed(0)
    x = torch.cat([torch.randn(512, 128).half(), quantized.hard_rows(128, torch.float16)])
    results = [on_card(name, soc, x) for soc in socs]
    for soc, result in zip(socs, results, strict=True):
        assert_same_bits(result, BY_NAME[name].reference(x, architecture=soc), note=soc)
    assert len({codes[:512].numpy().tobytes() for codes, _ in results}) == len(socs)


def test_zeros_have_codes_of_0_and_the_least_scale():
    for soc in ("950", "910B", "310P"):
        codes, scale = on_card("dynamic_quant", soc, torch.zeros(1, 4))
        assert (codes.tolist(), scale.tolist()) == ([[0] * 4], [0])
    codes, scale = cann.dynamic_mx_quant(torch.zeros(4))
    assert (codes.tolist(), scale.tolist()) == ([0, 0], [[0, 0]])


def test_the_least_and_largest_mx_scales():
    x = torch.tensor([[2.0**-127, 0], [torch.finfo(torch.float32).max, 2.0**127]])
    codes, scale = cann.dynamic_mx_quant(x, dst_type=quantized.E1M2)
    assert (codes.tolist(), scale.tolist()) == ([[0x04], [0x47]], [[[0, 0]], [[254, 0]]])


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_value_that_is_not_finite_spoils_only_its_own_block(bad):
    x = torch.randn(96)
    codes, scale = cann.dynamic_mx_quant(x)
    x[40], codes[16:32], scale[0, 1] = bad, 0, 255
    assert_same_bits(cann.dynamic_mx_quant(x), (codes, scale))


@pytest.mark.parametrize(
    ("round_mode", "want"),
    [
        ("rint", [0, 1, 1, 2, 2, 4, 4, -4]),
        ("round", [0.5, 1, 1.5, 2, 3, 4, 6, -6]),
        ("floor", [0, 0.5, 1, 1.5, 2, 3, 4, -6]),
    ],
)
def test_ties_in_fp4(round_mode, want):
    ties = torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, -5])
    packed = cann.dynamic_mx_quant(ties, round_mode=round_mode)[0]
    codes = torch.stack([packed % 16, packed // 16], 1).flatten()
    assert quantized.decode(codes.numpy(), quantized.E2M1).tolist() == want


def test_a_card_leaves_the_gaps_among_grouped_scales_unwritten():
    twin = BY_NAME["grouped_dynamic_mx_quant"]
    x, ends = torch.randn(200, 4), torch.tensor([0, 64, 64, 70, 200])
    want = twin.reference(x, ends, unwritten=255)
    assert_same_bits(on_card(twin.name, "950", x, ends), want)
    assert (want[1] == 255).all(2).all(1).sum() == 3


def test_a_card_leaves_scales_unwritten_past_the_groups_and_when_static():
    x, counts = torch.randn(3, 64), torch.tensor([2])
    _, scale = on_card("dequant_swiglu_quant", "910B", x, group_index=counts, quant_mode=1)
    assert scale.isnan().tolist() == [False, False, True]
    assert on_card("dequant_swiglu_quant", "910B", x)[1].isnan().all()


@pytest.mark.parametrize("options", [{"quant_mode": 1}, {"quant_scale": torch.tensor([0.02])}])
def test_few_swiglu_codes_use_the_tolerance(options):
    twin, call = BY_NAME["dequant_swiglu_quant"], Call(torch.randn(64, 512), **options)
    assert (call(twin.function)[0] != call(twin.reference)[0]).float().mean() < 1e-3


X = torch.ones(2, 128, dtype=torch.bfloat16)
ENDS = torch.tensor([2], dtype=torch.int32)


@pytest.mark.parametrize(
    ("name", "call", "refusing", "taking"),
    [
        ("dynamic_quant", Call(X, dst_type=292), "910B", "950"),
        ("dynamic_quant", Call(X, quant_mode="pertensor"), "910B", "950"),
        ("dynamic_quant", Call(X), "310P", "910B"),
        ("dynamic_quant", Call(X.float()), "950", None),
        ("dynamic_quant", Call(X, smooth_scales=X[0].half()), "950", None),
        ("dynamic_block_quant", Call(X, dst_type=292), "910B", "950"),
        ("dynamic_block_quant", Call(X, row_block_size=128), "910B", "950"),
        ("dynamic_block_quant", Call(X, col_block_size=32), "950", None),
        ("dynamic_mx_quant", Call(X), "910B", "950"),
        ("dynamic_mx_quant", Call(X.float(), axis=0), "950", None),
        ("dynamic_mx_quant_with_dual_axis", Call(X), "910B", "950"),
        ("grouped_dynamic_mx_quant", Call(X, ENDS), "910B", "950"),
        ("grouped_dynamic_mx_quant", Call(X, ENDS.long()), "950", None),
        ("quantize", Call(X, X[0], None, 24), "910B", "950"),
        ("quantize", Call(X.half(), X[0].half(), None, 16, -1, False), "310P", "910B"),
        ("quantize", Call(X.half(), X[0], None, 12), "910B", None),
        ("dequant_swiglu_quant", Call(X, quant_mode=1, dst_type=292), "910B", "950"),
        ("dequant_swiglu_quant", Call(X[:, :32], group_index=ENDS.long()), "910B", "950"),
    ],
    ids=str,
)
def test_limits(name, call, refusing, taking):
    def engine(soc):
        return BY_NAME[name].facts.route(chips.named(soc), *call.args, **call.kwargs).engine

    assert engine(refusing) == "refused"
    assert taking is None or engine(taking) == "ai_core"


def test_compiled_calls_reach_the_kernels_at_any_size():
    def quantize(x):
        return *cann.dynamic_quant(x, dst_type=E4M3FN), *cann.dynamic_mx_quant(x)

    def keep(graph, _):
        graphs.append(graph.code)
        return graph

    from torch._dynamo.backends.common import aot_autograd

    graphs = []
    compiled = torch.compile(
        quantize, backend=aot_autograd(fw_compiler=keep), fullgraph=True, dynamic=True
    )
    for x in (torch.randn(3, 70), torch.randn(5, 128)):
        assert_same_bits(compiled(x), quantize(x))
    assert [code.count("torch.ops.cann_internal.quantize_") for code in graphs] == [2]


@pytest.mark.exhaustive
def test_an_export_holds_no_internal_op():
    class Model(torch.nn.Module):
        def forward(self, x):
            return *cann.dynamic_quant(x), *cann.dynamic_mx_quant(x)

    x = torch.randn(3, 70)
    lowered = torch.export.export(Model(), (x,)).run_decompositions()
    assert "torch.ops.cann" not in lowered.graph_module.code
    assert_same_bits(lowered.module()(x), Model()(x))
