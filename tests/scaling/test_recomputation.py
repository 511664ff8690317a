"""Activation checkpointing around updates: the right gradients or an error, in every form."""

import functools
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch._dynamo.testing import CompileCounter
from torch.utils.checkpoint import checkpoint

from torch_cann_ops import DelayedScaling, update_scales

from .steps import E4M3FN, step

ENDS = torch.tensor([1])
AT_SCALE_1 = [[0.3125, 5]]


def refused():
    return pytest.raises(RuntimeError, match="updated between a forward pass and its recomputation")


class CodesTimesWeight(torch.autograd.Function):
    """An 8-bit product as a user writes one. Its forward runs without gradients."""

    @staticmethod
    def forward(ctx, scaling, x, weight):
        y, scale = scaling.quantize(x, ENDS)
        ctx.save_for_backward(y.float() / scale)
        return y.float() / scale * weight

    @staticmethod
    def backward(ctx, grad):
        return None, None, grad * ctx.saved_tensors[0]


def by_quantize(scaling, x, weight):
    y, scale = scaling.quantize(x, ENDS)
    return y.float() / scale * weight


USES = {
    "forward": lambda scaling, x, weight: scaling(x * weight, ENDS) * weight,
    "constant input": lambda scaling, x, weight: scaling(x, ENDS) * weight,
    "twice": lambda scaling, x, weight: scaling(scaling(x, ENDS), ENDS) * weight,
    "no_grad": lambda scaling, x, weight: torch.no_grad()(scaling)(x, ENDS) * weight,
    "quantize": by_quantize,
    "autograd.Function": CodesTimesWeight.apply,
}


def recomputed(function, *reentrant):
    """`function` in a checkpoint for each flag, innermost first."""
    for flag in reentrant:
        function = functools.partial(checkpoint, function, use_reentrant=flag)
    return function


class Layer(nn.Module):
    def __init__(self, use="constant input"):
        super().__init__()
        self.scaling, self.use = DelayedScaling(1, E4M3FN), USES[use]

    def forward(self, weight, x):
        return self.use(self.scaling, x, weight)


def start(block, size=1):
    """Run a forward pass, and return what runs its backward pass and gives the gradient."""
    weight = torch.ones(1, 2, requires_grad=True)
    loss = block(weight, torch.tensor([[0.3, 5.0]]) * size).sum()

    def finish(inputs=False):
        loss.backward(inputs=[weight] if inputs else None)
        return weight.grad.tolist()

    return finish


def pipelined(layer, block):
    """The gradients of three steps, each with overlapping micro-batches."""
    gradients = []
    for size in (1, 2, 3):
        first, second = start(block, size), start(block, size / 3)
        gradients.append(first())
        third = start(block, size / 7)
        gradients += [third(), second()]
        update_scales(layer)
    return gradients


def check_schedules(use, wrap):
    layer, plain = Layer(use), Layer(use)
    block = wrap(layer)
    assert pipelined(layer, block) == pipelined(plain, plain)

    first, second, third = start(block), start(block), start(block, 9)
    start(plain, 9)
    update_scales(nn.ModuleList([layer, plain]))
    with refused():
        first()
    fresh, later = start(block), start(block)
    assert fresh() == start(plain)()
    with refused():
        second()
    assert later() == start(plain)()
    update_scales(layer)
    start(block)
    with refused():
        third()


NESTINGS = [(False,), (True,), (False, False), (False, True), (True, False), (True, True)]


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("reentrant", NESTINGS, ids=str)
@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
def test_only_stale_recomputations_are_refused(use, reentrant):
    check_schedules(use, lambda layer: recomputed(layer, *reentrant))


@pytest.mark.parametrize(
    ("backend", "use", "reentrant"),
    [("eager", "quantize", False), ("aot_eager", "twice", True), ("inductor", "forward", False)],
)
@pytest.mark.xdist_group("inductor")  # one worker pays for its start-up
def test_compiled_block_in_a_checkpoint(backend, use, reentrant):
    torch.compiler.reset()
    compile_ = functools.partial(torch.compile, backend=backend, fullgraph=True)
    check_schedules(use, lambda layer: recomputed(compile_(layer), reentrant))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_checkpoint_in_a_compiled_block(backend):
    torch.compiler.reset()
    layer = Layer().eval()  # the eager back end cannot recompute a graph that records amax
    block = torch.compile(recomputed(layer, False), backend=backend, fullgraph=True)
    assert start(block)() == AT_SCALE_1
    stale = start(block)
    step(layer.scaling.train(), 5)
    layer.eval()
    start(block)
    with pytest.raises(RuntimeError, match=r"its recomputation|modified by an inplace operation"):
        stale()


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_graph_that_recomputes_nothing_outlives_an_update(backend):
    torch.compiler.reset()
    layer = Layer()
    kept = start(torch.compile(layer, backend=backend, fullgraph=True) if backend else layer)
    update_scales(layer)
    start(recomputed(layer, False))()
    assert kept() == AT_SCALE_1


def test_layers_share_a_compilation_but_not_their_updates():
    torch.compiler.reset()
    counter, layers = CompileCounter(), [Layer(), Layer()]
    stale, fresh = (
        start(recomputed(torch.compile(layer, backend=counter), False)) for layer in layers
    )
    update_scales(layers[0])
    assert fresh() == AT_SCALE_1
    with refused():
        stale()
    assert counter.frame_count == 1


def test_stage_is_updated_while_an_earlier_one_awaits_its_backward_pass():
    early, late = Layer(), Layer()
    weight, x = torch.ones(1, 2, requires_grad=True), torch.tensor([[0.3, 5.0]])
    sent = recomputed(early, False)(weight, x)
    received = sent.detach().requires_grad_()
    recomputed(late, False)(received, x).sum().backward()
    update_scales(late)
    sent.backward(received.grad)
    assert weight.grad.tolist() == [[0.3125**2, 25]]


CHANGES = {
    "update": update_scales,
    "compiled update": torch.compile(update_scales, backend="aot_eager", fullgraph=True),
    "load": lambda layer: layer.load_state_dict(Layer().state_dict()),
    "reset": lambda layer: layer.scaling.reset_parameters(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_every_change_of_scales_counts_for_a_backward_pass_to_some_inputs(change):
    layer = Layer("forward")
    step(layer.scaling, 3)
    stale = start(recomputed(layer, False))
    CHANGES[change](layer)
    assert start(recomputed(layer, False))(inputs=True) == start(layer)()
    with refused():
        stale(inputs=True)


def on_a_new_thread(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
def test_nested_backward_passes_on_a_thread_of_their_own_as_on_a_device():
    layer = Layer()
    block = recomputed(layer, True, True)
    stale = start(block)
    update_scales(layer)
    assert on_a_new_thread(start(block)) == start(layer)()
    with refused():
        on_a_new_thread(stale)


def test_forward_passes_and_updates_on_different_threads():
    layer = Layer()
    block = recomputed(layer, False)
    for _ in range(2):
        stale = start(block)
        on_a_new_thread(update_scales, layer)
        with refused():
            stale()
        assert start(block)() == start(layer)()
        update_scales(layer)
        assert on_a_new_thread(start, block)() == start(layer)()


def test_hook_quantises_a_gradient_after_an_update():
    scaling, x = DelayedScaling(1, E4M3FN), torch.ones(1, 2, requires_grad=True)
    x_hat = scaling(x, ENDS)
    x_hat.register_hook(lambda grad: scaling(grad, ENDS))
    scaling.update()
    (2 * x_hat).sum().backward()
    scaling.update()
    assert x.grad.tolist() == [[1, 1]]
    assert scaling.scale.tolist() == [224]
