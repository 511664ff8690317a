"""DelayedScaling's state, through casts, moves, copies and checkpoints."""

import copy
import io
import math
import pickle
import re
from pathlib import Path

import pytest
import torch
from torch import nn

from tests.tensors import assert_same_bits
from torch_cann_ops import DelayedScaling, hifloat8, update_scales

from .steps import E4M3FN, batch, state, step


def fresh(groups=3, dst_type=E4M3FN, length=2):
    return DelayedScaling(groups, dst_type, amax_history_len=length)


def mid_step():
    """A module between two micro-batches, holding values that no 16-bit dtype can."""
    scaling = fresh()
    step(scaling, 1000.1, 1e-7, math.nan)
    scaling(*batch([0.7, math.inf, None]))
    return scaling


@pytest.mark.parametrize(
    "convert",
    [
        nn.Module.half,
        nn.Module.bfloat16,
        nn.Module.double,
        nn.Module.share_memory,
        lambda model: model.to("cpu", torch.float16),
        lambda model: model.type(torch.bfloat16),
        lambda model: model.to_empty(device="cpu"),
        copy.deepcopy,
        lambda model: pickle.loads(pickle.dumps(model)),
    ],
)
def test_casts_and_copies_keep_every_bit(convert):
    (converted,), untouched = convert(nn.Sequential(mid_step())), mid_step()
    assert_same_bits(state(converted), state(untouched))
    assert_same_bits(converted.saturated, torch.tensor([True, False, False]))
    assert step(converted, 0.2, 1, 3) == step(untouched, 0.2, 1, 3)


def test_a_copy_is_independent():
    original = mid_step()
    step(copy.deepcopy(original), 9, 9, 9)
    assert_same_bits(state(original), state(mid_step()))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_default_dtype_makes_no_difference(dtype):
    expected = state(mid_step())
    torch.set_default_dtype(dtype)
    try:
        assert_same_bits(state(mid_step()), expected)
    finally:
        torch.set_default_dtype(torch.float32)


def test_all_state_moves_to_a_device_in_its_own_dtype():
    scaling = mid_step().to("meta", torch.float16)
    moved = state(scaling)
    assert all(tensor.is_meta for tensor in [*moved, scaling.saturated])
    assert [tensor.dtype for tensor in moved] == [tensor.dtype for tensor in state(fresh())]


def test_to_empty_initialises_a_module_built_on_meta():
    with torch.device("meta"):
        scaling = fresh()
    assert_same_bits(state(scaling.to_empty(device="cpu")), state(fresh()))


def test_assigning_a_state_to_a_module_built_on_meta():
    with torch.device("meta"):
        scaling = fresh()
    scaling.load_state_dict(mid_step().state_dict(), assign=True)
    assert step(scaling, 0.2, 1, 3) == step(mid_step(), 0.2, 1, 3)


def test_reset_parameters_forgets_everything():
    scaling = mid_step()
    scaling.reset_parameters()
    assert not scaling.saturated.any()
    assert_same_bits(state(scaling), state(fresh()))


@pytest.mark.parametrize("stop", [4, 5], ids=["between steps", "between micro-batches"])
def test_training_resumes_bit_for_bit(stop):
    batches = torch.randn(10, 6, 4) * torch.arange(10, 0, -1).view(10, 1, 1)

    def build():
        return nn.ModuleDict({"linear": nn.Linear(4, 4), "scaling": fresh()})

    def train(model, indices):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for index in indices:
            x_hat = model.scaling(model.linear(batches[index]), torch.tensor([1, 4, 6]))
            x_hat.square().mean().backward()
            if index % 2:
                optimizer.step()
                optimizer.zero_grad()
                update_scales(model)

    model, resumed, file = build(), build(), io.BytesIO()
    train(model, range(stop))
    torch.save((model.state_dict(), [weight.grad for weight in model.parameters()]), file)
    train(model, range(stop, 10))

    saved, gradients = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    resumed.load_state_dict(saved)
    for weight, gradient in zip(resumed.parameters(), gradients, strict=True):
        weight.grad = gradient
    train(resumed, range(stop, 10))
    assert_same_bits(state(resumed), state(model))


def test_state_is_contiguous_tensors_that_share_no_memory():
    """Which is what safetensors asks for."""
    values = mid_step().state_dict().values()
    assert all(type(value) is torch.Tensor and value.is_contiguous() for value in values)
    assert len({value.untyped_storage().data_ptr() for value in values}) == len(values)


def test_version_1_checkpoint_still_loads():
    """Never regenerate the file: a new version gets a file of its own."""
    scaling = fresh(dst_type=hifloat8)
    scaling.load_state_dict(torch.load(Path(__file__).with_name("state_v1.pt"), weights_only=True))
    assert scaling.scale.tolist() == [3, 30, 1]
    assert scaling.amax_history.tolist() == [[2, 0.5, 0], [5, 0, 0]]
    assert scaling.nonfinite.tolist() == [False, True, False]
    scaling.update()  # saved after a micro-batch with an amax of 1, 4 and infinity
    assert scaling.scale.tolist() == [7.5, 3.75, 1]
    assert scaling.nonfinite.tolist() == [False, False, True]


def test_module_pickled_before_saturated_existed_still_runs():
    """Never regenerate the file. It saw an amax of 4, 2 and NaN, an update, then 1, 7 and 8."""
    scaling = torch.load(Path(__file__).with_name("module_v1.pt"), weights_only=False)
    assert scaling.saturated.tolist() == [False] * 3
    assert scaling.nonfinite.tolist() == [False, False, True]
    assert step(scaling, 2, 1, 1) == [112, 64, 56]
    assert scaling.saturated.tolist() == [False, True, False]
    assert list(scaling.state_dict()) == ["scale", "amax_history", "nonfinite", "_extra_state"]


def test_loading_clears_saturated():
    scaling = mid_step()
    scaling.load_state_dict(mid_step().state_dict())
    assert not scaling.saturated.any()


def edited(**changes):
    saved = fresh().state_dict() | changes
    return {name: value for name, value in saved.items() if value is not None}


BAD_STATES = {
    "has 4 groups, but num_groups is 3": fresh(groups=4).state_dict(),
    "is for HiFloat8, but dst_type is E4M3FN": fresh(dst_type=hifloat8).state_dict(),
    "has a history of 5 steps, but amax_history_len is 2": fresh(length=5).state_dict(),
    "has format version 2, but this release of torch_cann_ops reads version 1": edited(
        _extra_state=torch.tensor([2, 0], dtype=torch.int32), amax_history=None
    ),
    "has no int32 vector _extra_state": edited(_extra_state=None),
    "has no tensor nonfinite": edited(nonfinite=None),
    "has scale in torch.float16, but must have it in torch.float32": edited(
        scale=torch.ones(3).half()
    ),
    "has scale of shape [1], but must have it of shape [3]": edited(scale=torch.ones(1)),
}


@pytest.mark.parametrize("problem", BAD_STATES)
@pytest.mark.parametrize("strict", [True, False])
def test_bad_state_is_refused_whole(problem, strict):
    model = nn.ModuleDict({"up": mid_step()})
    saved = {f"up.{name}": value for name, value in BAD_STATES[problem].items()}
    message = f"DelayedScaling: the saved state of 'up' {problem}"
    with pytest.raises(RuntimeError, match=re.escape(message)):
        model.load_state_dict(saved, strict=strict)
    assert_same_bits(state(model), state(mid_step()))


def test_checkpoint_without_scales_loads_only_when_not_strict():
    scaling = fresh()
    assert scaling.load_state_dict({}, strict=False).missing_keys == list(scaling.state_dict())
    with pytest.raises(RuntimeError, match="Missing key"):
        scaling.load_state_dict({})
