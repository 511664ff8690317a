"""The rewrite of silu(x) / x. At 0 the quotient is NaN, so the result shows whether it fired."""

import importlib.metadata
import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import torch_cann_ops as ops
from tests.tensors import assert_same_bits
from torch_cann_ops.rewrite import backend, compile_with_inductor, fold_silu_div

SILUS = {
    "F.silu": lambda model, x: F.silu(x),
    "nn.SiLU": lambda model, x: model.silu(x),
    "x*sigmoid": lambda model, x: x * torch.sigmoid(x),
    "sigmoid*x": lambda model, x: torch.mul(model.sigmoid(x), other=x),
    "methods": lambda model, x: x.sigmoid().mul(x),
}
DIVISIONS = {
    "/": lambda a, b: a / b,
    "torch.div": lambda a, b: torch.div(a, other=b, rounding_mode=None),
    "method": lambda a, b: a.true_divide(b),
    "typed": ops.div,
    "raw": lambda a, b: torch.ops.cann.div(a, b),
}


class Model(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body, self.silu, self.sigmoid = body, nn.SiLU(), nn.Sigmoid()
        self.in_place_silu = nn.SiLU(inplace=True)

    def forward(self, x):
        return self.body(self, x)


def compiled(model, x):
    torch.compiler.reset()
    return torch.compile(model, backend=backend("eager"), fullgraph=True)


def traced(model, x):
    return fold_silu_div(torch.fx.symbolic_trace(model))


def exported(model, x):
    program = torch.export.export(model, (x.clone(),))
    fold_silu_div(program.graph_module)
    program.validate()
    return program.module()


def lowered(model, x):
    return fold_silu_div(torch.export.export(model, (x.clone(),)).run_decompositions().module())


each_tracer = pytest.mark.parametrize("fold", [compiled, traced, exported, lowered])


def tiny():
    return torch.tensor([0, 6e-8], dtype=torch.float16)


@each_tracer
def test_every_spelling_becomes_sigmoid(fold):
    def body(model, x):
        pairs = itertools.product(SILUS.values(), DIVISIONS.values())
        return [divide(silu(model, x), x) for silu, divide in pairs]

    for result in Model(body)(tiny()):
        assert_same_bits(result, torch.tensor([torch.nan, 0], dtype=torch.float16))
    x = tiny().requires_grad_()
    results = fold(Model(body), x.detach())(x)
    for names, result in zip(itertools.product(SILUS, DIVISIONS), results, strict=True):
        assert result.tolist() == [0.5, 0.5], names
        assert torch.autograd.grad(result[0], x, retain_graph=True)[0].tolist() == [0.25, 0], names


@each_tracer
def test_out_dtype_and_layout_are_honoured(fold):
    def body(model, x):
        wide = x.float()
        widened = ops.div(F.silu(x), x, out_dtype=torch.float32)
        return widened, ops.div(F.silu(wide), wide, out_dtype=torch.bfloat16), ops.div(F.silu(x), x)

    x = torch.tensor([[0.0, 0.3], [-7.1, 2.2]], dtype=torch.float16).T
    results, exact = fold(Model(body), x)(x), x.float().sigmoid()
    assert_same_bits(results, [exact, exact.bfloat16(), x.sigmoid()])
    assert all(result.is_contiguous() for result in results)


def between(change):
    def body(model, x):
        x = x.clone()
        numerator = F.silu(x)
        change(model, x, numerator)
        return numerator / x

    return body


def changed_after_sigmoid(model, x):
    x = x.clone()
    gate = x.sigmoid()
    x.mul_(2)
    return gate * x / x


def silu_in_place(model, x):
    x = x.clone()
    return F.silu(x, inplace=True) / x


def silu_without_gradient(model, x):
    with torch.no_grad():
        numerator = F.silu(x)
    return numerator / x


LEFT_ALONE = {
    "another divisor": lambda model, x: F.silu(x) / (x * 2),
    "another gate": lambda model, x: x * (x + 1).sigmoid() / x,
    "inverse": lambda model, x: x / F.silu(x),
    "floor": lambda model, x: torch.div(F.silu(x), x, rounding_mode="floor"),
    "trunc": lambda model, x: F.silu(x).div(x, rounding_mode="trunc"),
    "x changed": between(lambda model, x, numerator: x.mul_(2)),
    "view of x changed": between(lambda model, x, numerator: x.view(-1)[1:].add_(1)),
    "x written as out": between(lambda model, x, numerator: torch.neg(x, out=x)),
    "x changed by a function": between(lambda model, x, numerator: F.relu(x, True)),
    "x changed by a module": between(lambda model, x, numerator: model.in_place_silu(x)),
    "numerator changed": between(lambda model, x, numerator: numerator.mul_(3)),
    "x changed after sigmoid": changed_after_sigmoid,
    "silu in place": silu_in_place,
}


@each_tracer
def test_near_misses_are_left_alone(fold):
    model = Model(lambda model, x: [body(model, x) for body in LEFT_ALONE.values()])
    x = torch.tensor([0.0, -1.5, 2.0])
    for name, got, want in zip(LEFT_ALONE, fold(model, x)(x), model(x), strict=True):
        torch.testing.assert_close(got, want, equal_nan=True, msg=name)


def test_a_change_of_grad_mode_is_left_alone():
    x = torch.ones(1, requires_grad=True)
    got, want = (
        torch.autograd.grad(model(x), x)
        for model in (compiled(Model(silu_without_gradient), x), Model(silu_without_gradient))
    )
    assert got == want


def test_inputs_may_share_memory_at_run_time():
    def function(x, other):
        numerator = F.silu(x)
        other.add_(1)
        return numerator / x

    rewritten, x = compiled(function, None), torch.ones(2)
    rewritten(torch.ones(2), torch.ones(2))
    assert torch.equal(rewritten(x, x[:]), F.silu(torch.ones(2)) / 2)


@pytest.mark.parametrize("fold", [compiled, exported])
def test_other_work_does_not_stop_it(fold):
    def body(model, x):
        numerator, other = F.silu(x), x + 1
        other.mul_(2)
        ratio = numerator / x
        ratio.add_(1)  # a sigmoid's backward pass needs the value from before this
        return ratio, numerator, other

    x = torch.zeros(1, requires_grad=True)
    results = fold(Model(body), x.detach())(x)
    assert torch.cat(results).tolist() == [1.5, 0, 2]
    assert torch.autograd.grad(results[0], x)[0] == 0.25


@each_tracer
@pytest.mark.parametrize("view", [lambda y: y, lambda y: y.view(1, 1)], ids=["itself", "view"])
def test_the_caller_may_change_the_result(fold, view):
    x = torch.zeros(1, requires_grad=True)
    result = fold(Model(lambda model, x: view(F.silu(x) / x)), x.detach())(x)
    result.mul_(2).sum().backward()
    assert (result.item(), x.grad.item()) == (1, 0.5)


def test_a_result_that_stays_in_the_graph_is_not_copied():
    program = exported(Model(lambda model, x: F.silu(x) / x + 1), tiny())
    assert "sigmoid" in program.code
    assert "neg" not in program.code


@pytest.mark.parametrize(
    ("body", "layer"),
    [
        (lambda model, x: model.silu(x) / x, "silu"),
        (lambda model, x: x * model.sigmoid(x) / x, "sigmoid"),
        (between(lambda model, x, numerator: model.sigmoid(x)), "sigmoid"),
    ],
)
@pytest.mark.parametrize("register", ["register_forward_hook", "register_forward_pre_hook"])
def test_layers_with_hooks_are_left_alone(body, layer, register):
    model, x = Model(body), torch.tensor([-1.5, 2.0])
    getattr(model.get_submodule(layer), register)(lambda _, args, *result: args[0].mul_(2))
    assert torch.equal(traced(model, x)(x.clone()), model(x.clone()))


def test_it_reaches_into_checkpointed_code():
    def function(x):
        return checkpoint(lambda x: F.silu(x) / x, x, use_reentrant=False)

    assert compiled(function, None)(tiny()).tolist() == [0.5, 0.5]


def test_mode_and_options_reach_the_inner_back_end():
    def inner(graph_module, example_inputs, **settings):
        seen.append(settings)
        return graph_module

    seen, given = [], [{}, {"mode": "max-autotune"}, {"options": {"answer": 42}}]
    for settings in given:
        torch.compiler.reset()
        torch.compile(lambda x: x + 1, backend=backend(inner), **settings)(tiny())
    assert seen == given


@pytest.mark.xdist_group("inductor")  # one worker pays for its start-up
def test_the_cann_back_end_rewrites_and_runs_inductor():
    (entry,) = importlib.metadata.entry_points(group="torch_dynamo_backends", name="cann")
    assert entry.load() is compile_with_inductor

    def function(x):
        return ops.div(F.silu(x), x)

    graphs = []
    options = {"post_grad_custom_post_pass": lambda graph: graphs.append(str(graph))}
    torch.compiler.reset()
    x = tiny().requires_grad_()
    result = torch.compile(function, backend="cann", options=options)(x)
    assert result.tolist() == [0.5, 0.5]
    assert torch.autograd.grad(result.mul_(2)[0], x)[0].tolist() == [0.5, 0]
    assert "sigmoid" in graphs[0]

    torch.compiler.reset()
    with pytest.raises(RuntimeError, match="no-such-mode"):
        torch.compile(function, backend="cann", mode="no-such-mode")(x)


def test_other_back_ends_are_not_changed():
    torch.compiler.reset()
    assert torch.compile(lambda x: F.silu(x) / x, backend="aot_eager")(tiny())[0].isnan()


def test_only_a_graph_module_is_taken():
    with pytest.raises(TypeError, match="fold_silu_div: graph_module is a SiLU, but must be"):
        fold_silu_div(nn.SiLU())
