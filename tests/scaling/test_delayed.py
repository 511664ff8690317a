"""DelayedScaling in one process: which scales it chooses, and when."""

import math
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils.checkpoint import checkpoint

from tests import casts
from tests.tensors import assert_same_bits
from torch_cann_ops import DelayedScaling, hifloat8, update_scales
from torch_cann_ops.scaling import scaling_problems

from .steps import E4M3FN, batch, state, step


@pytest.mark.parametrize(
    ("dst_type", "target"),
    [(E4M3FN, 448), (36, 448), (torch.float8_e5m2, 57344), (291, 57344), (hifloat8, 15), (34, 15)],
)
def test_scale_starts_at_one_and_then_maps_amax_to_the_target(dst_type, target):
    scaling = DelayedScaling(2, dst_type)
    assert scaling.scale.tolist() == [1, 1]
    assert step(scaling, 4, 0.5) == [target / 4, target * 2]


@pytest.mark.parametrize("algo", ["max", "most_recent"])
@pytest.mark.parametrize("length", [1, 3])
def test_follows_a_list_for_each_group(algo, length):
    scaling = DelayedScaling(
        4, E4M3FN, amax_history_len=length, amax_compute_algo=algo, margin=2, amax_target=300
    )
    random = np.random.default_rng(0)
    histories, scales = [[] for _ in range(4)], [1.0] * 4
    for _ in range(60):
        choices = [None, 0, math.nan, math.inf, *random.lognormal(0, 3, 6).astype(np.float32)]
        amaxes = [choices[index] for index in random.integers(len(choices), size=4)]
        for group, amax in enumerate(amaxes):
            if amax and math.isfinite(amax):
                history = histories[group] = [amax, *histories[group]][:length]
                scales[group] = np.float32(300) / (max(history) if algo == "max" else amax) / 4
        assert step(scaling, *amaxes) == scales
        assert scaling.amax_history.T.tolist() == [(h + [0] * length)[:length] for h in histories]
        assert scaling.nonfinite.tolist() == [not math.isfinite(amax or 0) for amax in amaxes]


@pytest.mark.parametrize("idle", [None, 0], ids=["no tokens", "zero tokens"])
def test_idle_expert_keeps_its_history_and_scale(idle):
    scaling = DelayedScaling(3, E4M3FN, amax_history_len=2)
    step(scaling, 8, 8, idle)
    step(scaling, 2, 2, idle)
    for _ in range(5):
        assert step(scaling, 1, idle, idle)[1:] == [56, 1]
    assert scaling.amax_history.T.tolist() == [[1, 1], [2, 8], [0, 0]]
    assert not scaling.nonfinite.any()


@pytest.mark.parametrize("dst_type", [34, 35, 36])
@pytest.mark.parametrize("amax", [1e-38, 1e-45])
def test_tiny_amax_leaves_the_scale_finite_and_zeros_zero(dst_type, amax):
    scaling = DelayedScaling(1, dst_type)
    assert 1e38 < step(scaling, amax)[0] < math.inf
    x_hat = scaling(torch.tensor([[0.0, 1e-38]]), torch.tensor([1]))
    assert x_hat.tolist() == [[0, pytest.approx(1e-38, rel=0.125, abs=0)]]


def test_huge_amax_leaves_the_scale_positive():
    assert step(DelayedScaling(1, hifloat8, margin=40), 3e38) == [2.0**-126]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("bad", [math.nan, -math.nan, math.inf])
def test_nonfinite_amax_in_any_micro_batch_keeps_the_scale(dtype, bad):
    scaling = DelayedScaling(2, E4M3FN, amax_history_len=2)
    step(scaling, 2, 2)
    scaling(*batch([4, 4], dtype))
    scaling(*batch([bad, 4], dtype))
    assert step(scaling, 8, 8, dtype=dtype) == [224, 56]
    assert scaling.nonfinite.tolist() == [True, False]
    assert scaling.amax_history.T.tolist() == [[2, 0], [8, 2]]
    assert step(scaling, 4, 4, dtype=dtype) == [112, 56]
    assert not scaling.nonfinite.any()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_what_the_950_reports_for_nonfinite_values_keeps_the_scale(dtype):
    largest = torch.tensor(torch.finfo(dtype).max, dtype=dtype)
    below = (largest.view(torch.int16) - 1).view(dtype).item()
    scaling = DelayedScaling(3, E4M3FN)
    step(scaling, 2, 2, 2)
    assert step(scaling, 0, largest.item(), below, dtype=dtype)[:2] == [224, 224]
    assert scaling.nonfinite.tolist() == [False, True, False]
    assert scaling.amax_history[0].tolist() == [2, 2, below]


@pytest.mark.parametrize(
    ("dst_type", "options", "room"),
    [
        (E4M3FN, {}, 1),
        (torch.float8_e5m2, {"margin": 2}, 4),
        (hifloat8, {"amax_target": 16}, 2048),
    ],
)
def test_saturated_tells_which_groups_outgrew_the_scale_in_force(dst_type, options, room):
    scaling = DelayedScaling(6, dst_type, **options)
    assert scaling.saturated.tolist() == [False] * 6
    step(scaling, *[1] * 6)
    scaling(*batch([4 * room, room, room * (1 + 2**-22), math.inf, math.nan, None]))
    assert not scaling.saturated.any()
    step(scaling, *[0] * 6)
    assert_same_bits(scaling.saturated, torch.tensor([True, False, True, False, False, False]))
    step(scaling, 4 * room, *[None] * 5)
    assert not scaling.saturated.any()


def test_steady_amax_is_not_saturated():
    scaling, amaxes = DelayedScaling(100, E4M3FN), torch.rand(100)
    for _ in range(2):
        step(scaling, *amaxes.tolist())
    assert (amaxes * scaling.scale > 448).any()  # by float32's rounding alone
    assert not scaling.saturated.any()


def test_scaling_problems_names_the_modules_that_have_any():
    layer = nn.ModuleDict({name: DelayedScaling(2, E4M3FN) for name in "qkv"})
    model = nn.ModuleDict({"layer": layer})
    assert scaling_problems(model) == {}
    for name, amaxes in {"q": [1, 449], "k": [1, 448], "v": [math.nan, math.inf]}.items():
        step(layer[name], *amaxes)
    assert scaling_problems(model) == {
        "layer.q": {"saturated": [1], "nonfinite": []},
        "layer.v": {"saturated": [], "nonfinite": [0, 1]},
    }


def test_micro_batches_make_one_history_entry():
    scaling = DelayedScaling(2, E4M3FN, amax_history_len=3)
    for amaxes in ([1, None], [7, 0], [2, 4]):
        scaling(*batch(amaxes))
    assert scaling.scale.tolist() == [1, 1]
    scaling.update()
    scaling.update()
    assert scaling.amax_history.tolist() == [[7, 4], [0, 0], [0, 0]]


def train(wrap):
    """The gradients and the final state of three steps of two micro-batches, of varying length."""
    torch.compiler.reset()
    torch.manual_seed(0)
    scaling = DelayedScaling(2, E4M3FN, amax_history_len=4, group_list_type=1, padded=True)
    loss = wrap(lambda x, counts: scaling(x * 2, counts).square().sum())
    gradients = []
    for rows in range(6, 12):
        x = torch.randn(rows, 4, requires_grad=True)
        loss(x, torch.tensor([2, rows - 3])).backward()
        gradients.append(x.grad)
        if rows % 2:
            scaling.update()
    assert (scaling.amax_history > 0).sum(0).tolist() == [3, 3]
    return gradients + state(scaling)


def recomputed(function, use_reentrant=False):
    return lambda *args: checkpoint(function, *args, use_reentrant=use_reentrant)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_recomputation_changes_neither_history_nor_gradients(use_reentrant):
    assert_same_bits(train(lambda f: recomputed(f, use_reentrant)), train(lambda f: f))


@pytest.mark.parametrize("recompute", [False, True])
def test_compiles_once_for_every_scale_and_length(recompute):
    backend = CompileCounterWithBackend("aot_eager")

    def wrap(function):
        function = recomputed(function) if recompute else function
        return torch.compile(function, backend=backend, fullgraph=True, dynamic=True)

    assert_same_bits(train(wrap), train(lambda f: f))
    assert backend.frame_count == 1


@pytest.mark.xdist_group("inductor")  # one worker pays for its start-up
def test_whole_step_compiles_with_inductor():
    def run(scaling, x, ends):
        x_hat = scaling(x, ends)
        y, scale = scaling.quantize(x * 2, ends)
        update_scales(scaling)
        return x_hat, y, scale

    torch.compiler.reset()
    eager, compiled = (DelayedScaling(3, hifloat8, amax_history_len=2) for _ in range(2))
    run_compiled = torch.compile(run, fullgraph=True)
    for amaxes in ([3, 7, 1e-38], [1.1, math.nan, 0], [0.7, 9, math.inf]):
        inputs = batch(amaxes, torch.bfloat16)
        assert_same_bits(run_compiled(compiled, *inputs), run(eager, *inputs))
        assert_same_bits([*state(compiled), compiled.saturated], [*state(eager), eager.saturated])


def test_update_before_backward_leaves_the_gradient():
    scaling, x = DelayedScaling(1, E4M3FN), torch.tensor([[0.3, 5.0]], requires_grad=True)
    loss = scaling(x, torch.tensor([1])).square().sum()
    scaling.update()
    loss.backward()
    assert x.grad.tolist() == [[0.625, 10]]


def test_func_transforms_work_in_eval_and_refuse_to_record():
    scaling, x = DelayedScaling(1, E4M3FN), torch.tensor([[0.3, 5.0]])
    gradient = torch.func.grad(lambda x: scaling(x, torch.tensor([1])).square().sum())
    with pytest.raises(RuntimeError, match="mutate a captured Tensor"):
        gradient(x)
    scaling.eval()
    assert gradient(x).tolist() == [[0.625, 10]]


def test_quantises_gradients_from_a_hook():
    scaling, x = DelayedScaling(1, E4M3FN), torch.ones(1, 2, requires_grad=True)
    step(scaling, 1)
    x.register_hook(lambda grad: scaling(grad, torch.tensor([1])))
    (2 * x).sum().backward()
    scaling.update()
    assert x.grad.tolist() == [[1, 1]]
    assert scaling.scale.tolist() == [224]


def test_eval_uses_the_scales_and_records_nothing():
    scaling = DelayedScaling(1, E4M3FN)
    step(scaling, 2)
    before = state(scaling.eval())
    assert scaling(*batch([3])).tolist() == [[pytest.approx(320 / 224), -2]]
    scaling.quantize(*batch([math.nan]))
    scaling.update()
    assert_same_bits(state(scaling), before)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_calibrates_without_gradients_and_then_trains(mode):
    scaling = DelayedScaling(1, E4M3FN)
    with mode():
        assert step(scaling, 2) == [224]
    assert step(scaling, 4) == [112]


def test_quantize_records_and_returns_the_scale_that_made_y():
    scaling = DelayedScaling(2, hifloat8, round_mode="hybrid", group_list_type=1, padded=True)
    x = torch.tensor([[16.0], [-3.0], [99.0]], requires_grad=True)
    y, scale = scaling.quantize(x, torch.tensor([1, 1]))
    scaling.update()
    assert casts.decode(y.numpy(), 34).tolist() == [[20], [-3], [0]]
    assert scale.tolist() == [1, 1]
    assert scaling.scale.tolist() == [15 / 16, 5]


@pytest.mark.parametrize(("amax_target", "percent"), [(None, 2.6), (32768, 10.3)])
def test_hifloat8_error_depends_on_the_target(amax_target, percent):
    scaling = DelayedScaling(1, hifloat8, amax_target=amax_target)
    x, ends = torch.randn(1024, 256), torch.tensor([1024])
    scaling(x, ends)
    scaling.update()
    error = (scaling(x, ends) - x).norm() / x.norm()
    assert 100 * error.item() == pytest.approx(percent, rel=0.05)


def test_update_scales_reaches_every_module_once():
    shared, other = DelayedScaling(1, E4M3FN, amax_history_len=2), DelayedScaling(2, hifloat8)
    shared(*batch([2]))
    other(*batch([3, 5]))
    update_scales(nn.Sequential(shared, nn.Linear(2, 2), nn.ModuleList([other, shared])))
    assert shared.amax_history.tolist() == [[2], [0]]
    assert other.scale.tolist() == [5, 3]


def test_reads_no_value_on_the_host():
    with torch.device("meta"):  # where any read raises
        scaling = DelayedScaling(3, E4M3FN, group_list_type=1, padded=True)
        x, counts = torch.empty(8, 4, requires_grad=True), torch.empty(3, dtype=torch.int64)
    scaling(x, counts).sum().backward()
    y, _ = scaling.quantize(x, counts)
    update_scales(scaling)
    assert y.shape == x.grad.shape == (8, 4)


def test_refused_call_records_nothing():
    scaling = DelayedScaling(2, E4M3FN)
    before = state(scaling)
    with pytest.raises(RuntimeError, match="If these are row counts"):
        scaling(torch.ones(4, 2), torch.tensor([2, 2]))
    assert_same_bits(state(scaling), before)


@pytest.mark.parametrize(
    ("name", "value", "error", "rule"),
    [
        ("num_groups", 0, ValueError, "a positive integer"),
        ("num_groups", 2.0, ValueError, "a positive integer"),
        ("amax_history_len", -1, ValueError, "a positive integer"),
        ("amax_compute_algo", "mean", ValueError, "'max' or 'most_recent'"),
        ("amax_target", 0, ValueError, "a positive float32 no greater than 448"),
        ("amax_target", 449, ValueError, "a positive float32 no greater than 448"),
        ("amax_target", math.nan, ValueError, "a positive float32 no greater than 448"),
        ("margin", -1, ValueError, "at least 0"),
        ("margin", 200, ValueError, "at least 0, and leave amax_target / 2**margin within"),
        ("dst_type", torch.int8, RuntimeError, "torch_cann_ops.hifloat8"),
        ("round_mode", "hybrid", RuntimeError, "'rint' for E4M3FN"),
        ("num_groups", "2", ValueError, "a positive integer"),
        ("num_groups", True, ValueError, "a positive integer"),
        ("num_groups", torch.tensor([1, 2]), ValueError, "a positive integer"),
        ("amax_history_len", None, ValueError, "a positive integer"),
        ("amax_compute_algo", np.arange(2), ValueError, "'max' or 'most_recent'"),
        ("amax_target", "448", TypeError, "a real number"),
        ("amax_target", torch.ones(2), TypeError, "a real number"),
        ("margin", "1", TypeError, "a real number"),
        ("margin", None, TypeError, "a real number"),
        ("margin", 1j, TypeError, "a real number"),
        ("dst_type", torch.uint5, RuntimeError, "torch_cann_ops.hifloat8"),
        ("dst_type", torch.uint6, RuntimeError, "torch_cann_ops.hifloat8"),
        ("dst_type", torch.uint7, RuntimeError, "torch_cann_ops.hifloat8"),
        ("dst_type", "36", RuntimeError, "torch_cann_ops.hifloat8"),
        ("dst_type", [36], RuntimeError, "torch_cann_ops.hifloat8"),
        ("dst_type", None, RuntimeError, "torch_cann_ops.hifloat8"),
        ("round_mode", 1, RuntimeError, "a string or None"),
        ("padded", "False", TypeError, "True or False"),
        ("padded", np.arange(2), TypeError, "True or False"),
        ("group_list_type", "1", RuntimeError, "0 (cumulative end rows) or 1"),
        ("group_list_type", 1.0, RuntimeError, "0 (cumulative end rows) or 1"),
        ("group_list_type", 2, RuntimeError, "0 (cumulative end rows) or 1"),
    ],
)
def test_bad_arguments(name, value, error, rule):
    message = f"DelayedScaling: {name} is {value!r}, but must be {rule}"
    with pytest.raises(error, match=re.escape(message)):
        DelayedScaling(**{"num_groups": 2, "dst_type": E4M3FN, name: value})


def test_takes_numpy_numbers():
    one = np.int64(1)
    options = {"margin": np.float32(1), "amax_target": np.int32(400), "padded": np.True_}
    scaling = DelayedScaling(one, np.int64(36), group_list_type=one, **options)
    assert step(scaling, 4) == [50]


BAD_CALLS = {
    "DelayedScaling: x is None, but must be a tensor": lambda s: s(None, torch.tensor([1])),
    "DelayedScaling: x is [[1.0]], but must be a tensor": lambda s: s.quantize([[1.0]], None),
    "DelayedScaling: group_list is [0, 1, 2, 3, 4, 5, ...], but must be a tensor": lambda s: s(
        torch.ones(1, 1), list(range(1000))
    ),
    "DelayedScaling: process_group is 'world', but must be a ProcessGroup or None": lambda s: (
        s.update("world")
    ),
    "update_scales: model is None, but must be a torch.nn.Module: a DelayedScaling": lambda s: (
        update_scales(None)
    ),
    "scaling_problems: model is {}, but must be a torch.nn.Module: a DelayedScaling": lambda s: (
        scaling_problems({})
    ),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_calls(message):
    with pytest.raises(TypeError, match=re.escape(message)):
        BAD_CALLS[message](DelayedScaling(1, E4M3FN))
