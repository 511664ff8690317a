"""The emulated 910B tries the formats that it lacks, with the CPU's bits."""

import pytest
import torch

from tests.emulator.recording import recorded
from tests.recipes.test_fake_quant import RECIPES, varied
from tests.tensors import assert_same_bits
from torch_cann_ops import fake_quant


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_fake_quant_gives_the_cpus_bits_on_the_ai_core(dtype):
    x = varied(6, 70).to(dtype)
    x[0], x[2, 0], x[3, 40], x[4] = 0, torch.nan, torch.inf, x[4] * 1e-39
    finite = varied(6, 70).to(dtype)
    calls = [(each, recipe) for each in (x, finite) for recipe in RECIPES]
    uploaded = [(each.npu(), recipe) for each, recipe in calls]
    with recorded() as results:
        got = [fake_quant(each, *recipe) for each, recipe in uploaded]
    assert not results.findings
    for y, (each, recipe) in zip(got, calls, strict=True):
        assert_same_bits(y, fake_quant(each, *recipe), note=recipe)
