"""Inputs on which CANN, called naively, refuses or goes wrong in silence."""

import math

import pytest
import torch

import torch_cann_ops as cann
from tests import casts, standin
from tests.npu.common import check, in_private_format, is_950, observe
from tests.records import BY_NAME, Call
from tests.records.grouped_dequant import every_code
from tests.records.groups import random_groups
from tests.tensors import FLOATS, assert_same_bits, random_bits, random_values
from torch_cann_ops.routing import routes

pytestmark = [pytest.mark.npu, pytest.mark.usefixtures("slow_paths_allowed")]

VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "sliced": lambda x: x[3:9, 4:].detach(),
    "reshaped": lambda x: x.view(40, 20),
}


def agrees(name, *args, **kwargs):
    call = Call(*args, **kwargs)
    check(BY_NAME[name], call, call.to("npu")(BY_NAME[name].op))


def scrambled(rank, dtype):
    """No two dims can be merged."""
    return random_bits((2,) * rank, dtype).permute(*reversed(range(rank)))


@pytest.mark.played_as("Ascend910B", "Ascend950")
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_private_formats(view):
    def private(tensor):
        return view(in_private_format(tensor))

    values, codes = random_values((20, 40), torch.float16), random_bits((20, 40), torch.uint8)
    x, groups = view(values), random_groups(len(view(values)), 3)
    for name, base, call in [
        ("argmin", values, Call(x, 1)),
        ("broadcast_to", values, Call(x, [2, -1, -1])),
        ("split_v", values, Call(x, [1, -1], 1)),
        ("div", values, Call(x, x[0])),
        ("div", values, Call(x, x[0].double())),  # on the host
        ("grouped_quant_max", values, Call(x, *groups)),
        ("grouped_dequant", codes, Call(view(codes), *groups)),
    ]:
        check(BY_NAME[name], call, BY_NAME[name].op(private(base), *call.to("npu").args[1:]))
    call = Call(torch.ones(x.shape), x)
    check(BY_NAME["div"], call, cann.div(call.args[0].npu(), private(values)))


@pytest.mark.parametrize("dtype", [torch.int16, torch.float32, torch.complex128])
def test_copies_above_rank_8(dtype):
    x = scrambled(10, dtype)
    agrees("broadcast_to", x, [2, *x.shape])
    agrees("broadcast_to", scrambled(8, dtype), [2] * 8)
    agrees("broadcast_to", random_bits((2, 1) * 7, dtype), [2] * 14)
    agrees("split_v", x, [1, 1], 4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.int8])
def test_argmin_above_rank_7(dtype):
    for rank, dim in [(8, 0), (8, 7), (10, 4), (10, None)]:
        agrees(
            "argmin", random_values((2,) * rank, dtype).permute(*reversed(range(rank))), dim, True
        )


def test_arithmetic_above_rank_8():
    x = torch.randn((2,) * 10).half().permute(*reversed(range(10)))
    agrees("div", x, x + 9)
    agrees("div", torch.randn((4,) * 6).half(), torch.rand((2,) * 6).half() + 1)
    agrees("grouped_quant_max", x, *random_groups(2, 2))
    agrees("grouped_dequant", scrambled(10, torch.float8_e5m2), *random_groups(2, 2))


@pytest.mark.standin
def test_launches_grow_slowly_with_the_rank_of_a_broadcast():
    x = random_bits((2, 1) * 9, torch.uint8).npu()
    assert len(observe(cann.broadcast_to, x, [2] * 18)[2].launches) == 3


def test_bits_of_bools_and_nans_survive_a_broadcast_of_an_expanded_tensor():
    agrees("broadcast_to", torch.tensor([2], dtype=torch.uint8).view(torch.bool).expand(3), [2, 3])
    signalling = torch.tensor([0x7F800001], dtype=torch.int32).view(torch.float32)
    agrees("broadcast_to", signalling.expand(3), [2, 3])


def test_sizes_and_indices_beyond_int32(monkeypatch):
    """With the limit lowered, so that the guards' paths run on small tensors."""
    monkeypatch.setattr(routes, "INT32_MAX", 5)
    agrees("split_v", random_bits((3, 9), torch.int32), [7, 0, 2], 1)
    agrees("argmin", torch.randn(3, 9), 1)


@pytest.mark.stress
def test_sizes_and_indices_really_beyond_int32():
    x = torch.ones(2**31 + 2, dtype=torch.uint8, device="npu")
    x[-2:-1].zero_()
    first, rest = cann.split_v(x, [1, -1])
    assert (first.tolist(), rest[-3:].tolist()) == ([1], [1, 0, 1])
    del rest
    assert cann.argmin(x).item() == 2**31


def test_div_is_taken_in_float32_whatever_the_operands():
    for dtype in FLOATS:
        for out_dtype in FLOATS:
            x, divisor = random_bits((8, 64), dtype), random_bits((64,), dtype)
            agrees("div", x, divisor, out_dtype=out_dtype)
    agrees("div", torch.tensor([1e5]), torch.tensor([60000.0]).half())
    tie = torch.tensor([1 + 2**-11 + 2**-40], dtype=torch.float64)
    agrees("div", tie, torch.ones(()), out_dtype=torch.float16)


@pytest.mark.parametrize(("dst_type", "round_mode"), casts.MODES)
def test_quantises_any_bits_with_any_scale(dst_type, round_mode):
    scale = torch.tensor([1.0, 0.0, -2.5, 1e-40, 1e38, math.inf, math.nan])
    for dtype in FLOATS[:3]:
        x = random_bits((7, 1031), dtype)
        agrees("grouped_quant_max", x, scale, torch.arange(1, 8), round_mode, dst_type)


@pytest.mark.parametrize("dtype", casts.TORCH_DTYPES.values(), ids=str)
def test_dequantises_through_subnormals(dtype):
    scale = torch.cat([torch.tensor([1e-40, math.inf, math.nan]), torch.rand(60) * 2.0**120])
    agrees("grouped_dequant", every_code(dtype, 63), scale, torch.arange(1, 64))


@pytest.mark.parametrize(("count", "padding"), [(384, 0), (385, 0), (383, 9), (384, 9)])
def test_most_groups(count, padding):
    x = torch.randn(500 + padding, 2)
    agrees("grouped_quant_max", x, *random_groups(500, count), padded=padding > 0)


def test_amax_of_an_empty_input_is_written():
    scale, ends = torch.ones(3).npu(), torch.zeros(3, dtype=torch.int64).npu()
    torch.ones(3).npu()  # leaves ones in the block that amax is likely to get
    assert cann.grouped_quant_max(torch.empty(0, 4).npu(), scale, ends)[1].tolist() == [0, 0, 0]


@pytest.mark.standin
@pytest.mark.played_as("Ascend910B", "Ascend950")
def test_the_two_exceptions_are_the_950s_alone():
    x = torch.tensor([[math.inf], [math.nan]]).half().npu()
    amax = cann.grouped_quant_max(x, torch.ones(2).npu(), torch.tensor([1, 2]))[1]
    expected = [65504, 0] if is_950() else [math.inf, math.nan]
    assert_same_bits(amax.cpu(), torch.tensor(expected).half())
    quotient = cann.div(torch.tensor([2.0**-126]).npu(), torch.tensor([2.0]).npu())
    assert quotient.item() == (0 if is_950() else 2.0**-127)


@pytest.mark.standin
@pytest.mark.played_as("Ascend910B", "Ascend950")
def test_a_group_list_on_the_device_is_read_only_on_request():
    arguments = torch.ones(8, 2).npu(), torch.ones(2).npu(), torch.tensor([4, 4]).npu()
    with standin.record() as seen:
        cann.grouped_quant_max(*arguments, group_list_type=1)
    assert seen.synchronizations == 0
    with cann.settings(check_values=True), pytest.raises(RuntimeError, match="group_list_type=1"):
        cann.grouped_quant_max(*arguments)


def test_a_lazy_negation_is_resolved():
    x = torch.randn(2, 3)
    assert_same_bits(cann.broadcast_to(torch._neg_view(x.npu()), [2, 3]).cpu(), -x)


def test_operands_on_different_devices():
    x = torch.ones(2, 2)
    with pytest.raises(RuntimeError, match=r"div: divisor is on cpu, but .* device, npu:0"):
        cann.div(x.npu(), x)
    with pytest.raises(RuntimeError, match=r"div: divisor is on npu:0, but .* device, cpu"):
        cann.div(x, x.npu())
    with pytest.raises(RuntimeError, match="grouped_quant_max: group_list is on npu:0, but"):
        cann.grouped_quant_max(x, x[0], torch.tensor([1, 2]).npu())


def test_freed_storage():
    x = torch.ones(2, 2).npu()
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="argmin: x needs 16 bytes, but its storage has only 0"):
        cann.argmin(x)
