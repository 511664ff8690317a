"""Routes of PyTorch's ops. Each expectation was read from torch_npu's and CANN's source."""

import pytest
import torch

from tests.processes import run_python
from torch_cann_ops.routing import aten
from torch_cann_ops.routing.chips import Chip

from .expressions import Calls, chip, route_of, routes_of

ops = torch.ops.aten


def tensor(dtype, *shape):
    return torch.empty(shape or (4, 6), dtype=getattr(torch, dtype), device="meta")


def route(architecture, op, *args, **kwargs):
    """Meta tensors stand for the card's, and CPU tensors for the host's."""
    return aten.route(chip(architecture), op, args, kwargs, lambda tensor: tensor.is_meta)


@pytest.mark.parametrize(
    ("architecture", "expression", "engine", "culprit"),
    [
        # The kernel's list, by chip.
        ("910B", "t('int64').cumsum(0)", "ai_cpu", "Cumsum runs int64"),
        ("950", "t('int64').cumsum(0)", "ai_core", "int64"),
        ("960", "t('int64').cumsum(0)", "ai_core", "int64"),
        # Promotion, and the casts that it inserts.
        ("910B", "t('int32').cumsum(0)", "ai_cpu", "Cumsum runs int64"),
        ("910B", "t('int32').cumsum(0, dtype=torch.int32)", "ai_core", "int32"),
        ("910B", "t('int16') * 2", "ai_cpu", "Mul runs int16"),
        ("910B", "t('int16') * 0.5", "ai_core", "float32"),
        ("310P", "t('int64') * 0.5", "ai_cpu", "casts int64 to float32"),
        ("910B", "t('float32') + t('float64', ())", "ai_cpu", "casts float64 to float32"),
        ("910B", "10000.0 ** t('int64')", "ai_cpu", "Pow runs float64"),
        ("910B", "t('int64') ** 2", "ai_core", "int64"),
        ("910B", "t('int64') ** 3", "ai_cpu", "Pow runs int64"),
        ("910B", "t('int8') & t('int8')", "ai_cpu", "BitwiseAnd runs int8"),
        ("910B", "t('int8') & 1", "ai_core", "int64"),
        # In-place and out= forms.
        ("910B", "t('int16').mul_(2)", "ai_cpu", "Mul runs int16"),
        ("910B", "torch.exp(t('float32'), out=t('float64'))", "ai_cpu", "float32 to float64"),
        ("910B", "torch.cumsum(t('int32'), 0, out=t('int32'))", "ai_core", "int32"),
        # Strides.
        ("910B", "t('complex64') + t('complex64')", "ai_core", "complex64"),
        ("910B", "t('complex64', 6, 4).T + t('complex64')", "ai_cpu", "Transpose makes"),
        ("910B", "t('float32', 5, 5).diagonal().zero_()", "ai_core", "float32"),
        ("910B", "t('float32', 5, 5, 5)[::2, ::3, 1:].zero_()", "ai_cpu", "ViewCopy writes"),
        ("950", "t('float32', 5, 5, 5)[::2, ::3, 1:].zero_()", "ai_core", "float32"),
        # Refusals.
        ("910B", "t('int64').mm(t('int64', 6, 4))", "refused", "bfloat16, float16 and float32"),
        ("310P", "t('bfloat16') * 2", "refused", "not bfloat16"),
        ("910B", "t('uint32') + 1", "refused", "not uint32"),
        ("910B", "t('float32', *[2] * 9) + 1", "refused", "at most 8 dims"),
        ("910B", "t('float32', *[2] * 8) + 1", "ai_core", "float32"),
        ("910B", "t('float32').to(torch.float8_e4m3fn)", "refused", "float8_e4m3fn"),
        ("950", "t('float32').to(torch.float8_e4m3fn)", "ai_core", "float32"),
        (
            "950",
            "t('float32', 2, 2, 2, 2).to(memory_format=torch.channels_last)",
            "refused",
            "`to`",
        ),
        # Doubt is never a refusal, and never fast.
        ("310P", "t('float32').exp2()", "unknown", "manual denies aclnnExp2"),
        ("910B", "t('int64', 0, 6).mm(t('int64', 6, 4))", "unknown", "an empty tensor"),
        ("910B", "t('float8_e4m3fnuz').clone()", "unknown", "do not cover"),
        ("310P", "F.avg_pool3d(t('float32', 1, 4, 4, 4), 2)", "unknown", "aclop"),
        ("unknown", "t('float32') + 1", "unknown", "no tables"),
        # Shapes.
        ("910B", "t('float32', 50, 100).multinomial(1)", "ai_cpu", "5,000 elements"),
        ("910B", "t('float32', 51, 100).multinomial(1)", "ai_core", "float32"),
        ("910B", "t('int64').index_put_((t('int64', 4),), t('int64'))", "ai_core", "int64"),
        ("910B", "t('int64', 9).index_put_((t('int64', 101),), t('int64', 1))", "ai_cpu", "100"),
        ("910B", "t('float32')[t('int64', 3, 1), t('int64', 2)]", "ai_cpu", "different shapes"),
        ("910B", "t('int64', 2, 10**6).gather(1, t('int64', 2, 2000))", "ai_cpu", "long rows"),
        # The host, and composites that lead there.
        ("950", "t('float32').lgamma()", "host", "no kernel for lgamma"),
        ("910B", "t('float32').mvlgamma(1)", "host", "no kernel for lgamma"),
        ("310P", "t('float32').logit()", "host", "logit"),
        ("910B", "t('float32').logit()", "ai_core", "float32"),
        ("910B", "t('bfloat16').rot90()", "ai_cpu", "ReverseV2"),
        # Families that models need.
        ("910B", "F.conv2d(t('bfloat16', 1, 2, 5, 5), t('bfloat16', 3, 2, 3, 3))", "ai_core", ""),
        ("910B", "F.conv1d(t('float64', 1, 2, 5), t('float64', 3, 2, 3))", "refused", "float64"),
        ("910B", "F.interpolate(t('float16', 1, 2, 4, 4), (8, 8))", "ai_core", "float16"),
        ("910B", "F.interpolate(t('float64', 1, 2, 4, 4), (8, 8))", "ai_cpu", "Resize"),
        ("910B", "torch._foreach_mul_([t('float32'), t('bfloat16')], 2)", "ai_core", "float"),
        ("910B", "torch._foreach_mul_([t('float32'), t('float64')], 2)", "ai_cpu", "float64"),
        ("910B", "torch._foreach_lgamma([t('float32')])", "host", "lgamma"),
        ("910B", "t('float32').var(correction=0.5)", "host", "not whole"),
        ("910B", "t('float32').var(correction=2.0)", "ai_core", "float32"),
        ("910B", "t('complex64').angle()", "ai_core", "complex64"),
        ("910B", "t('float32').addcmul(t('float32'), t('bool'))", "refused", "not bool"),
        ("950", "t('float32').exponential_()", "ai_core", "float32"),
        ("910B", "torch.hann_window(8, device='meta')", "ai_core", "float32"),
        ("910B", "torch.hann_window(8, dtype=torch.double, device='meta')", "ai_cpu", "float64"),
        ("910B", "torch.tril_indices(3, 3, device='meta')", "ai_core", "int64"),
        ("910B", "torch._chunk_cat([t('bfloat16')], 0, 2)", "ai_core", "bfloat16"),
        ("910B", "torch._chunk_cat([t('float64')], 0, 3)", "ai_cpu", "float64"),
    ],
)
def test_route(architecture, expression, engine, culprit):
    def t(dtype, *shape):
        return tensor(dtype)[0, 0].clone() if shape == ((),) else tensor(dtype, *shape)

    with Calls() as mode:
        eval(expression, {"torch": torch, "F": torch.nn.functional, "t": t})
    found = routes_of(architecture, mode.calls)[-1]
    assert found.engine == engine, found
    assert culprit in found.reason


def test_fields():
    found = route("310P", ops.mul_.Tensor, tensor("float32"), tensor("int64"))
    assert (found.op, found.dtype, found.carrier) == ("aten::mul_", torch.float32, torch.float32)
    assert (found.engine, found.native) == ("ai_cpu", "ai_core")
    assert (found.entry_point, found.waits, found.site) == ("aclnnInplaceMul", False, None)
    where = route("910B", ops.where.self, tensor("bool"), tensor("float16"), tensor("float16"))
    assert where.dtype == torch.float16
    assert route("910B", ops.arange.default, 3).dtype == torch.int64
    assert route("910B", ops.zeros.default, [3]).dtype == torch.float32


@pytest.mark.parametrize(
    ("op", "args", "kwargs", "engine", "waits"),
    [
        (ops._local_scalar_dense.default, [tensor("float32", 1)], {}, "transfer", True),
        (
            ops._to_copy.default,
            [tensor("int64")],
            {"device": torch.device("cpu")},
            "transfer",
            True,
        ),
        (
            ops._to_copy.default,
            [tensor("int64")],
            {"device": torch.device("cpu"), "non_blocking": True},
            "transfer",
            False,
        ),
        (ops.copy_.default, [tensor("int64"), torch.ones(4, 6), True], {}, "transfer", True),
        (ops._to_copy.default, [tensor("float16")], {"dtype": torch.float64}, "ai_core", False),
        (ops.mul.Tensor, [tensor("float32"), torch.tensor(2.0).double()], {}, "ai_core", False),
        (ops.fill_.Tensor, [tensor("float32"), torch.tensor(1.0)], {}, "ai_core", False),
        (ops.index.Tensor, [tensor("float32"), [tensor("int64", 2)]], {}, "ai_core", False),
        (ops.index.Tensor, [tensor("float32"), [torch.tensor([1])]], {}, "ai_core", True),
        (ops.index.Tensor, [tensor("float32"), [tensor("bool")]], {}, "ai_core", True),
        (ops.histc.default, [tensor("int32"), 8, 0, 8], {}, "ai_core", False),
        (ops.histc.default, [tensor("int32"), 8], {}, "ai_core", True),
        (ops.allclose.default, [tensor("float32")] * 2, {}, "ai_core", True),
        (ops.fmax.default, [tensor("float32")] * 2, {}, "host", True),
    ],
)
def test_transfers_and_waits(op, args, kwargs, engine, waits):
    found = route("910B", op, *args, **kwargs)
    assert (found.engine, found.waits) == (engine, waits)


def _lstm(dtype, layers):
    weights = [tensor(dtype)] * 4 * layers
    return tensor(dtype), [tensor(dtype)] * 2, weights, True, layers, 0.0, False, False, False


@pytest.mark.parametrize(
    ("architecture", "op", "args", "engine", "entry_point"),
    [
        ("910B", ops.lstm.input, _lstm("float16", 1), "ai_core", "aclnnLSTM"),
        ("910B", ops.lstm.input, _lstm("float16", 2), "unknown", None),
        ("910B", ops.lstm.input, _lstm("bfloat16", 1), "unknown", None),
        ("910B", ops.lstm.input, _lstm("float64", 1), "refused", "aclnnLSTM"),
        ("910B", ops.stft.default, [tensor("float32"), 4], "ai_core", "aclStft"),
        ("910B", ops.stft.default, [tensor("float64"), 4], "ai_cpu", "aclStft"),
        ("910B", ops.gelu.default, [tensor("float32")], "ai_core", "aclnnGelu"),
        ("950", ops.gelu.default, [tensor("float32")], "ai_core", "aclnnGeluV2"),
        ("910B", ops._fused_adam_.default, [[tensor("float32")]] * 6, "host", None),
        ("950", ops._fused_adam_.default, [[tensor("float32")]] * 6, "ai_core", "aclnnFusedAdam"),
        ("910B", ops._scaled_mm.default, [tensor("float8_e4m3fn")] * 4, "refused", None),
        ("910B", ops._masked_softmax.default, [tensor("float32"), tensor("bool")], "host", None),
    ],
)
def test_fused_ops(architecture, op, args, engine, entry_point):
    found = route(architecture, op, *args)
    assert (found.engine, found.entry_point) == (engine, entry_point)


def test_grouped_mm_waits_for_its_offsets():
    if not hasattr(ops, "_grouped_mm"):
        pytest.skip("needs a newer PyTorch")
    operands = tensor("bfloat16", 8, 16), tensor("bfloat16", 2, 16, 16), tensor("int32", 2)
    found = route("910B", ops._grouped_mm.default, *operands)
    assert (found.engine, found.waits) == ("ai_core", True)


def test_views_allocations_and_work_on_the_host_have_no_route():
    x = tensor("float64")
    assert route("910B", ops.view.default, x, [24]) is None
    assert route("910B", ops.t_.default, x) is None
    assert route("910B", ops.empty_like.default, x) is None
    assert route("910B", ops.add.Tensor, torch.ones(2), 1) is None
    assert route("910B", ops.div.Tensor_mode, 8, 2, rounding_mode="trunc") is None
    assert route("910B", ops.reshape.default, x, [24]) is None
    assert route("910B", ops.reshape.default, x.T, [24]).engine == "ai_cpu"


@pytest.mark.parametrize("architecture", ["910B", "950"])
def test_a_training_step_seen_on_the_cpu_stays_on_the_ai_core(architecture):
    nn = torch.nn
    stem = nn.Sequential(nn.Conv2d(2, 8, 3), nn.BatchNorm2d(8), nn.MaxPool2d(2), nn.Upsample(4))
    layer = nn.TransformerEncoderLayer(16, 2, 16, dropout=0, batch_first=True)
    optimizer = torch.optim.AdamW([*stem.parameters(), *layer.parameters()], foreach=True)
    images, labels = torch.randn(2, 2, 6, 6), torch.tensor([1, 0])
    with Calls() as mode:
        logits = layer(stem(images).flatten(2))[:, 0]
        nn.functional.cross_entropy(logits, labels).backward()
        optimizer.step()
    routes = routes_of(architecture, mode.calls)
    assert "aten::scaled_dot_product_attention_backward" in {each.op for each in routes}
    assert [each for each in routes if each.engine not in ("ai_core", "transfer")] == []


@pytest.mark.parametrize(
    ("op", "args"),
    [
        (ops.add.Tensor, ["nonsense"]),
        (ops.sort.default, [tensor("float32"), 7]),
        (ops.cat.default, [[]]),
        # Their definitions would read a meta tensor's memory.
        (
            ops._pack_padded_sequence_backward.default,
            [tensor("float32"), [2, 2, 6], tensor("int64", 2), False],
        ),
        (
            ops.quantized_lstm_cell.default,
            [tensor("float32"), [tensor("float32")] * 2, *[tensor("float32")] * 8, 1, 1, 0, 0],
        ),
        (ops.add.Tensor, [torch.eye(2).to_sparse(), 1]),
        (ops.diag_embed.default, [tensor("float32"), 0, 1, 1]),
        (torch.ops.quantized.add.default, [tensor("float32"), tensor("float32"), 1.0, 0]),
    ],
)
def test_what_cannot_be_followed_is_unknown(op, args):
    assert route("910B", op, *args).engine == "unknown"


def test_following_a_composite_is_hidden_from_dispatch_modes_and_the_generator():
    x, state = torch.ones(3, 3), torch.get_rng_state()
    with Calls() as mode:
        found = aten.route(
            chip("910B"), ops.feature_dropout.default, (x, 0.5, True), {}, torch.is_tensor
        )
    assert (found.engine, mode.calls) == ("ai_core", [])
    assert torch.equal(state, torch.get_rng_state())


def test_a_function_that_the_installed_cann_lacks_is_unknown():
    old = Chip("Ascend910B4", "910B", frozenset({"aclnnCumsum"}))
    assert aten.plain_route(old, ops.cumsum, torch.float32).engine == "unknown"


@pytest.mark.parametrize(
    ("name", "dtype", "engine"),
    [
        ("cumsum", "int32", "ai_cpu"),
        ("argsort", "int64", "ai_cpu"),
        ("argsort", "float32", "ai_core"),
        ("linear", "float16", "ai_core"),
        ("linear", "float64", "refused"),
        ("softmax", "float64", "ai_cpu"),
        ("layer_norm", "bfloat16", "ai_core"),
        ("conv2d", "int32", "refused"),
        ("where", "int16", "ai_cpu"),
        ("ones", "int64", "ai_cpu"),
        ("item", "int64", "transfer"),
        ("fmax", "float32", "host"),
        ("view", "float64", "ai_core"),
    ],
)
def test_plain_route(name, dtype, engine):
    found = aten.plain_route(chip("910B"), getattr(ops, name), getattr(torch, dtype))
    assert (found.op, found.dtype, found.engine) == (f"aten::{name}", getattr(torch, dtype), engine)


def test_a_strided_result_does_not_depend_on_where_the_operands_live():
    on_cpu = route_of("910B", "x.T.contiguous()", x=torch.ones(4, 6, dtype=torch.float64))
    assert on_cpu == route_of("910B", "x.T.contiguous()", x=tensor("float64"))


def test_the_tables_are_read_only_at_first_use():
    run_python(
        "import sys, torch_cann_ops; assert 'torch_cann_ops.routing.aten' not in sys.modules"
    )
