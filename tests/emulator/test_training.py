"""Layers that pick a back end by device, optimisers, autocast, checkpointing and compilation."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.checkpoint import checkpoint

from .recording import lenient


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def results_and_gradients(layer, inputs, device):
    layer = copy.deepcopy(layer).to(device)
    inputs = [x.detach().to(device).requires_grad_(x.is_floating_point()) for x in inputs]
    results = [r for r in tree_leaves(layer(*inputs)) if r is not None]
    sum(result.sin().sum() for result in results).backward()
    gradients = [x.grad for x in (*inputs, *layer.parameters()) if x.requires_grad]
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, [results, gradients, layer.state_dict()])


class Packed(nn.LSTM):
    def forward(self, x):
        packed = nn.utils.rnn.pack_padded_sequence(x, [3, 5], enforce_sorted=False)
        return nn.utils.rnn.pad_packed_sequence(super().forward(packed)[0])[0]


LAYERS = {
    "lstm": (lambda: nn.LSTM(4, 3, 2, bidirectional=True), (5, 2, 4)),
    "packed lstm": (lambda: Packed(4, 3, bias=False), (5, 2, 4)),
    "gru": (lambda: nn.GRU(4, 3, 2), (5, 2, 4)),
    "gru cell": (lambda: nn.GRUCell(4, 3, bias=False), (2, 4)),
    "convolution": (lambda: nn.Conv2d(4, 4, 3, groups=2), (2, 4, 5, 5)),
    "transposed convolution": (lambda: nn.ConvTranspose1d(2, 3, 3, 2), (2, 2, 5)),
    "batch norm": (lambda: nn.BatchNorm2d(4), (2, 4, 5, 5)),
    "encoder": (lambda: nn.TransformerEncoderLayer(8, 2, 8, 0.0), (5, 2, 8)),
}


@pytest.mark.parametrize(("make", "shape"), LAYERS.values(), ids=LAYERS)
def test_layer(make, shape):
    layer, inputs = make(), [torch.randn(shape)]
    assert_close(*(results_and_gradients(layer, inputs, device) for device in ("npu", "cpu")))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "op",
    [
        lambda x: F.avg_pool3d(x, 2),
        lambda x: F.interpolate(x, size=3, mode="bicubic", antialias=True),
        lambda x: torch.cdist(x, x.flip(0), p=1),
    ],
)
def test_half_precision_that_the_cpus_kernel_lacks(op, dtype):
    values, results = torch.randn(2, 2, 4, 4).to(dtype), []
    for x in (values.npu().requires_grad_(), values.float().requires_grad_()):
        with lenient():
            (y := op(x)).backward(torch.ones_like(y))
        results.append([y.cpu(), x.grad.cpu()])
    assert_close(results[0], [each.to(dtype) for each in results[1]], rtol=0.02, atol=0.02)


@torch.no_grad()
def test_an_encoder_with_padding_makes_no_nested_tensor():
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    encoder, x = nn.TransformerEncoder(layer, 1).eval(), torch.randn(2, 3, 8)
    padding = torch.tensor([[False] * 3, [False, False, True]])
    expected = layer.eval()(x, src_key_padding_mask=padding)
    actual = encoder.npu()(x.npu(), src_key_padding_mask=padding.npu()).cpu()
    assert_close(actual[~padding], expected[~padding])


class Attention(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.options = options

    def forward(self, *operands):
        return F.scaled_dot_product_attention(*operands, enable_gqa=True, **self.options)


@pytest.mark.parametrize("value_size", [8, 4], ids=["the CPU's kernel", "ours"])
@pytest.mark.parametrize("mask", ["none", "causal", "bool", "float"])
def test_attention(mask, value_size):
    inputs = [torch.randn(2, 4, 5, 8), torch.randn(2, 2, 6, 8), torch.randn(2, 2, 6, value_size)]
    if mask == "bool":  # The first query sees no key.
        inputs.append(torch.ones(5, 6, dtype=torch.bool).tril(-1))
    elif mask == "float":
        inputs.append(torch.randn(2, 1, 5, 6))
    layer = Attention(is_causal=mask == "causal", scale=0.7)
    assert_close(*(results_and_gradients(layer, inputs, device) for device in ("npu", "cpu")))


def test_attention_drops_the_same_weights_in_backward():
    query, key = torch.randn(2, 1, 1, 8, 8, device="npu")
    value = torch.eye(8, device="npu")[None, None].requires_grad_()
    weights = F.scaled_dot_product_attention(query, key, value, dropout_p=0.5)
    kept = 2 * F.scaled_dot_product_attention(query, key, value) * (weights != 0)
    assert 16 < weights.count_nonzero() < 48
    assert_close(weights, kept)
    assert_close(torch.autograd.grad(weights, value, value.detach())[0], weights.mT)


@pytest.mark.parametrize("mode", [{}, {"foreach": False}, {"fused": True}], ids=str)
@pytest.mark.parametrize("optimizer", [torch.optim.AdamW, torch.optim.SGD])
def test_optimizer(optimizer, mode):
    def train(device):
        model = copy.deepcopy(initial).to(device)
        steps = optimizer(model.parameters(), lr=0.1, **mode)
        for _ in range(3):
            steps.zero_grad()
            model(x.to(device)).square().sum().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            steps.step()
        return model.cpu().state_dict()

    initial, x = nn.Linear(4, 3), torch.randn(5, 4)
    assert_close(train("npu"), train("cpu"))


@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
def test_autocast(dtype):
    x = torch.ones(4, 4, device="npu")
    with torch.autocast("npu", dtype):
        low = x @ x
        assert low.dtype == F.scaled_dot_product_attention(x, x, x).dtype == (dtype or torch.half)
        assert low.relu().dtype == low.sum(dtype=low.dtype).dtype == low.dtype
        assert low.exp().dtype == low.softmax(0).dtype == (low**2).dtype == torch.float32
        assert torch.dot(low[0], x[0]).dtype == (x.cpu() @ x.cpu()).dtype == torch.float32
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            F.binary_cross_entropy(x, x)
    with torch.autocast("cpu"):
        assert torch.dist(x, x).dtype == torch.conv1d(x, x[..., None]).dtype == torch.float32


def test_grad_scaler_skips_a_step_that_overflows():
    weight = nn.Parameter(torch.ones(1, 1, device="npu"))
    optimizer, scaler = torch.optim.SGD([weight], lr=0.5), torch.amp.GradScaler("npu")
    history = []
    for _ in range(2):
        optimizer.zero_grad()
        with torch.autocast("npu"):
            loss = F.linear(torch.ones_like(weight), weight).sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        history.append((weight.item(), scaler.get_scale()))
    assert history == [(1.0, 32768.0), (0.5, 32768.0)]  # 65536 is not a float16.


@pytest.mark.parametrize("how", ["plain", "reentrant", "compiled"])
def test_checkpointing_drops_the_same_elements(how):
    def checkpointed(x):
        return checkpoint(layer, x, use_reentrant=how == "reentrant")

    layer = nn.TransformerEncoderLayer(8, 2, 8, 0.5, device="npu:1")
    x = torch.randn(5, 2, 8, device="npu:1", requires_grad=True)
    gradients = []
    for run in (layer, torch.compile(checkpointed, fullgraph=True, disable=how != "compiled")):
        torch.manual_seed(1)
        x.grad = None
        run(x).sin().sum().backward()
        gradients.append(x.grad)
    assert_close(*gradients)


@pytest.mark.parametrize("backend", ["inductor", "cann", "npu", "npugraph_ex", "npugraphs"])
def test_compile(backend):
    torch.compiler.reset()
    layer, inputs = nn.TransformerEncoderLayer(8, 2, 8, 0.0), [torch.randn(5, 2, 8)]
    expected = results_and_gradients(layer, inputs, "cpu")[0]
    traced = []

    def forward(x):
        traced.append(torch.compiler.is_compiling())
        return layer(x)

    x = inputs[0].npu().requires_grad_()
    layer.npu()
    result = torch.compile(forward, backend=backend, fullgraph=True)(x)
    assert traced == [True]
    assert_close([result.cpu()], expected)
    assert_close(*(torch.autograd.grad(y.sin().sum(), x) for y in (result, layer(x))))


def test_compile_with_changing_shapes_and_no_input_on_the_device():
    torch.compiler.reset()

    @torch.compile(fullgraph=True, dynamic=True, options={"npu_backend": "default"})
    def attend(x):
        with torch.autocast("npu"):
            x = x.to("npu")
            return F.scaled_dot_product_attention(x, x, x, is_causal=True).cpu()

    for length in (3, 5):
        x = torch.randn(2, 2, length, 8)
        expected = F.scaled_dot_product_attention(*[x.half()] * 3, is_causal=True)
        assert_close(attend(x), expected)
