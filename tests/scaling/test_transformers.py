"""from_pretrained, which builds on the meta device and does not call load_state_dict."""

import math
import re

import pytest
import torch
from torch import nn

from tests.tensors import assert_same_bits
from torch_cann_ops import DelayedScaling, update_scales
from torch_cann_ops.scaling import scaling_problems

from .steps import E4M3FN, batch, state, step


@pytest.fixture(scope="module")
def model_class():
    import transformers  # which takes seconds, so not while tests are collected

    class Config(transformers.PreTrainedConfig):
        model_type = "scaled"

    class Model(transformers.PreTrainedModel):
        config_class = Config

        def __init__(self, config, scaled=True, **options):
            super().__init__(config)
            self.linear = nn.Linear(2, 2)
            if scaled:
                self.q = fresh(**options)
            self.post_init()

    return Model


@pytest.fixture
def build(model_class):
    return lambda **options: model_class(model_class.config_class(), **options)


@pytest.fixture(autouse=True)
def _poisoned_empty_tensors():
    """New memory holds NaN and true, so that it cannot pass for a fresh state."""
    torch._C._set_deterministic_algorithms(True)  # the public function imports Inductor
    yield
    torch._C._set_deterministic_algorithms(False)


def fresh(num_groups=2, dst_type=E4M3FN, amax_history_len=3):
    return DelayedScaling(num_groups, dst_type, amax_history_len=amax_history_len)


LOADS = {
    "default": {},
    "bfloat16": {"dtype": torch.bfloat16},
    "device_map": {"device_map": "cpu", "dtype": torch.float16},
    "offloaded": {"device_map": {"linear": "disk", "q": "cpu"}},
}


@pytest.mark.parametrize("load", LOADS)
def test_checkpoint_without_scales_gives_a_fresh_module(build, model_class, tmp_path, load):
    build(scaled=False).save_pretrained(tmp_path)
    model = model_class.from_pretrained(tmp_path, **LOADS[load])
    assert_same_bits(state(model.q), state(fresh()))
    assert scaling_problems(model) == {}
    assert step(model.q.train(), 4, 7) == [112, 64]


@pytest.mark.parametrize("load", LOADS)
@pytest.mark.parametrize("shard_size", [10**6, 1], ids=["one file", "a file for each key"])
def test_state_survives_between_micro_batches(build, model_class, tmp_path, load, shard_size):
    saved = build().bfloat16()
    step(saved.q, 0.1, math.nan)
    saved.q(*batch([4, 7]))
    saved.save_pretrained(tmp_path, max_shard_size=shard_size)
    model = model_class.from_pretrained(tmp_path, **LOADS[load])
    assert_same_bits(state(model.q), state(saved.q))
    update_scales(model)
    assert model.q.scale.tolist() == [112, 64]
    assert scaling_problems(model) == {"q": {"saturated": [0], "nonfinite": []}}


@pytest.mark.parametrize(
    ("options", "dropped", "problem"),
    [
        ({"dst_type": torch.float8_e5m2}, [], "is for E5M2, but dst_type is E4M3FN"),
        ({"num_groups": 3}, [], "has 3 groups, but num_groups is 2"),
        ({"amax_history_len": 5}, [], "has no tensor amax_history of shape [3, 2]"),
        ({}, ["_extra_state"], "has no int32 vector _extra_state"),
        ({}, ["nonfinite"], "has no tensor nonfinite"),
        ({}, ["scale", "amax_history", "nonfinite"], "has no tensor scale"),
    ],
)
def test_state_that_does_not_fit_is_refused(
    build, model_class, tmp_path, options, dropped, problem
):
    saved = build(**options)
    kept = {key: value for key, value in saved.state_dict().items() if key[2:] not in dropped}
    saved.save_pretrained(tmp_path, state_dict=kept)
    with pytest.raises(RuntimeError, match=re.escape(f"DelayedScaling: the saved state {problem}")):
        model_class.from_pretrained(tmp_path, ignore_mismatched_sizes=True)


def test_initialising_a_model_keeps_the_state_of_a_module_put_into_it(build):
    trained, model = fresh(), build(scaled=False)
    step(trained, 4, 7)
    with torch.device("meta"):
        model.q = fresh()
    model.q.load_state_dict(trained.state_dict(), assign=True)
    model.init_weights()
    assert_same_bits(state(model.q), state(trained))
