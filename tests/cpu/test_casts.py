"""Every conversion, bit for bit, over whole domains."""

import pytest
import torch

from tests import casts, shared_data
from tests.records import BY_NAME, Call
from tests.tensors import random_bits
from torch_cann_ops import registry

QUANTIZE, DIV = BY_NAME["grouped_quant_max"], BY_NAME["div"]
each_mode = pytest.mark.parametrize(("dst_type", "round_mode"), casts.MODES)


def every_value(dtype):
    return torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)


def one_group(values, dst_type, round_mode, scale=1.0):
    return Call(values[None], torch.tensor([scale]), torch.tensor([1]), round_mode, dst_type)


@each_mode
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_every_16_bit_value(check_every_form, dtype, dst_type, round_mode):
    for scale in (1.0, 0.3):
        check_every_form(QUANTIZE, one_group(every_value(dtype), dst_type, round_mode, scale))


@each_mode
def test_float32_patterns(check_every_form, dst_type, round_mode):
    anywhere = random_bits((2**16,), torch.float32)
    in_range = (torch.rand(2**17) + 1) * 2.0 ** torch.randint(-26, 18, (2**17,))
    # Every tie of every format is a bfloat16 value.
    ties = every_value(torch.bfloat16).float().view(torch.int32)
    near_ties = torch.cat([ties[ties != -(2**31)] - 1, ties + 1]).view(torch.float32)
    values = torch.cat([anywhere, in_range, near_ties])
    check_every_form(QUANTIZE, one_group(values, dst_type, round_mode))


@each_mode
@pytest.mark.usefixtures("isa")
def test_vectors_from_cann(dst_type, round_mode):
    (vectors,) = (
        entry["vectors"]
        for entry in shared_data.load("cast_vectors.json")["sets"]
        if (entry["dst_type"], entry["round_mode"]) == (dst_type, round_mode)
    )
    bits = torch.tensor([int(vector["bits"], 16) for vector in vectors], dtype=torch.uint32)
    for kernel in (QUANTIZE.op, registry.OPS[QUANTIZE.name].composite):
        y, _ = one_group(bits.view(torch.float32), dst_type, round_mode)(kernel)
        assert y.view(torch.uint8)[0].tolist() == [vector["byte"] for vector in vectors]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_div_widens_and_narrows_every_16_bit_value(check_every_form, dtype):
    values, one = every_value(dtype), torch.ones(())
    ties = (values[:-1].double() + values[1:].double()) / 2
    calls = [Call(values, one, out_dtype=torch.float32)]
    for wide in (ties.float(), ties):
        near = torch.cat([wide, wide.nextafter(wide * 2), wide.nextafter(wide / 2)])
        calls.append(Call(near, one, out_dtype=dtype))
    for call in calls:
        check_every_form(DIV, call)


def test_div_rounds_quotients_of_bfloat16_alone(check_every_form):
    # These have a loop of their own. Halving the subnormals makes ties.
    x = every_value(torch.bfloat16).expand(8, -1)
    divisors = torch.tensor([1, 2, 4, -3, 0.7, 1.5e-3, 0, torch.nan], dtype=torch.bfloat16)[:, None]
    for call in (Call(x, divisors), Call(x.contiguous(), divisors), Call(divisors.expand_as(x), x)):
        check_every_form(DIV, call)
