import copy
import pickle

import pytest
import torch
from torch import nn
from torch.nn.functional import linear
from torch.utils.checkpoint import checkpoint

from torch_cann_ops import fake_quant, fake_quant_linears, hifloat8

ROWS, MX = (torch.int8, "row"), (torch.float8_e4m3fn, "mx")


@pytest.fixture
def model():
    return nn.Sequential(nn.Linear(40, 40), nn.Tanh(), nn.Linear(40, 8, bias=False))


def quantized(layer, x, weights=ROWS, activations=MX):
    x = fake_quant(x, *activations) if activations else x
    return linear(x, fake_quant(layer.weight, *weights) if weights else layer.weight, layer.bias)


def relative_error(y_hat, y):
    return pytest.approx(((y_hat - y).norm() / y.norm()).item(), rel=1e-4)


@pytest.mark.parametrize("recipes", [(ROWS, None), (None, MX), (ROWS, MX), (None, None)])
def test_outputs_gradients_and_errors_over_several_calls(model, recipes):
    x = torch.randn(6, 40)
    first = quantized(model[0], x, *recipes)
    expected = quantized(model[2], first.tanh(), *recipes)
    with fake_quant_linears(model, *recipes) as errors:
        assert errors == {}
        y = torch.cat([model(x[:1]), model(x[1:])])
        assert len(errors) == 2
    torch.testing.assert_close(y, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(z.sum(), model[0].weight) for z in (y, expected))
    )
    assert errors == {
        "0": relative_error(first, model[0](x)),
        "2": relative_error(expected, model[2](first.tanh())),
    }


def test_an_amax_target_and_a_bare_layer():
    layer, x = nn.Linear(40, 8), torch.randn(3, 40)
    expected = linear(x, fake_quant(layer.weight, hifloat8, amax_target=32768), layer.bias)
    with torch.inference_mode(), fake_quant_linears(layer, (hifloat8, "row", 32768)) as errors:
        assert layer(input=x).equal(expected)
    assert [*errors] == [""]


def test_the_model_is_left_as_it_was_even_when_the_block_raises(model):
    x, before = torch.randn(3, 40), set(vars(model[0]))
    y, state = model(x), copy.deepcopy(model.state_dict())
    with pytest.raises(RuntimeError, match="shapes"), fake_quant_linears(model, ROWS, MX):
        model(x[:, :7])
    assert model(x).equal(y)
    assert vars(model[0]).keys() == before
    assert b"torch_cann_ops" not in pickle.dumps(model)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)


def test_a_tied_embedding_keeps_its_values():
    embedding, head = nn.Embedding(8, 40), nn.Linear(40, 8)
    head.weight = embedding.weight
    model = nn.Sequential(embedding, head)
    with fake_quant_linears(model, ROWS):
        y = model(torch.arange(8))
    assert y.equal(quantized(head, embedding.weight, ROWS, None))


class Gate(nn.Linear):
    def forward(self, x, factor):
        logits = x @ self.weight.T * factor
        return logits, logits.argmax(-1)


def test_subclasses_hooks_and_parametrizations_keep_their_effect():
    x, gate = torch.randn(3, 40), Gate(40, 8, bias=False)
    hooked = nn.utils.parametrizations.weight_norm(nn.Linear(40, 8))
    hooked.register_forward_hook(lambda _layer, _args, y: y + 1)
    with fake_quant_linears(nn.ModuleList([gate, hooked]), ROWS, MX) as errors:
        (logits, _), y = gate(x, factor=2), hooked(x)
    torch.testing.assert_close(logits, 2 * quantized(gate, x))
    assert y.equal(quantized(hooked, x) + 1)
    assert errors["0"] == relative_error(logits, gate(x, 2)[0])
    nn.utils.parametrizations.weight_norm(gate)
    with pytest.raises(NotImplementedError, match="parametrized"), fake_quant_linears(gate, ROWS):
        pass


def test_blocks_nest():
    layer, x = nn.Linear(40, 8), torch.randn(3, 40)
    with fake_quant_linears(layer, weights=ROWS):
        with fake_quant_linears(layer, activations=MX):
            assert layer(x).equal(quantized(layer, x))
        assert layer(x).equal(quantized(layer, x, ROWS, None))


def test_a_compiled_model_follows_the_block(model):
    x = torch.randn(3, 40)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    exact = compiled(x)
    for recipe in (ROWS, MX):
        with fake_quant_linears(model, recipe) as expected:
            y = model(x)
        with fake_quant_linears(model, recipe) as errors:
            assert compiled(x).equal(y)
        assert errors == pytest.approx(dict(expected))
        assert compiled(x).equal(exact)


def test_a_vector_is_one_row_of_blocks():
    layer, x, blocks = nn.Linear(40, 8), torch.randn(40), (torch.int8, (1, 16))
    with fake_quant_linears(layer, activations=blocks):
        y = layer(x)
    torch.testing.assert_close(y, quantized(layer, x[None], None, blocks)[0])


@pytest.mark.filterwarnings("error:fake_quant_linears")
@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoints_backward_pass_belongs_within_the_block(model, reentrant):
    x = torch.randn(3, 40, requires_grad=True)
    with fake_quant_linears(model, ROWS, MX):
        y = model(x)
    (expected,) = torch.autograd.grad(y.sum(), x)
    with fake_quant_linears(model, ROWS, MX):
        checkpoint(model, x, use_reentrant=reentrant).sum().backward()
    assert x.grad.equal(expected)
    with (
        pytest.warns(UserWarning, match=r"Call backward\(\) within the block") as caught,
        fake_quant_linears(model, ROWS, MX),
    ):
        checkpoint(model, x, use_reentrant=reentrant)
    assert caught[0].filename == __file__
    x.grad, within = None, fake_quant_linears(model, ROWS, MX)(model.forward)
    checkpoint(within, x, use_reentrant=reentrant).sum().backward()
    assert x.grad.equal(expected)
    with fake_quant_linears(model.eval(), ROWS, MX), torch.no_grad():
        checkpoint(model, x, use_reentrant=reentrant)


def test_a_checkpoint_compiles_whole(model):
    def loss(x):
        return checkpoint(model, x, use_reentrant=False).sum()

    x, results = torch.randn(3, 40, requires_grad=True), []
    for function in (loss, torch.compile(loss, fullgraph=True, backend="aot_eager")):
        with fake_quant_linears(model, ROWS) as errors:
            results.append((torch.autograd.grad(function(x), x), dict(errors)))
    torch.testing.assert_close(*results)


def test_a_transformer_layer_does_not_take_its_fused_path_and_attention_warns():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    with (
        pytest.warns(UserWarning, match="'self_attn', reads its projections' weights"),
        fake_quant_linears(layer, ROWS) as errors,
        torch.no_grad(),
    ):
        layer(torch.randn(1, 3, 8))
    assert [*errors] == ["linear1", "linear2"]


def test_a_model_without_linear_layers_warns():
    with pytest.warns(UserWarning, match="no nn.Linear") as caught, fake_quant_linears(nn.Tanh()):
        pass
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"model": len}, TypeError, "model is .*, but must be a torch.nn.Module"),
        ({"weights": torch.int8}, TypeError, r"weights is torch.int8, but must be None, \(dst"),
        ({"activations": (torch.int8, "mx")}, ValueError, "activations: granularity is 'mx'"),
    ],
)
def test_bad_arguments(model, arguments, error, message):
    with (
        pytest.raises(error, match=f"^fake_quant_linears: {message}"),
        fake_quant_linears(**{"model": model, **arguments}),
    ):
        pass
