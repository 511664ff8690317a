"""The kernels of the dynamic quantisers, and their plain definitions, bit for bit."""

import contextlib
import functools

import pytest
import torch

import torch_cann_ops as cann
from tests.records import BY_NAME, quantized
from tests.records.dynamic_mx_quant import CASTS
from tests.tensors import assert_same_bits
from torch_cann_ops.cpu import native
from torch_cann_ops.ops import _quantizers
from torch_cann_ops.routing import chips
from torch_cann_ops.samples.tensors import layouts, random_bits

from .conftest import INSTRUCTION_SETS, loaded

HALVES = [torch.bfloat16, torch.float16]
DTYPES = [*HALVES, torch.float32]
ROW_FORMATS = [quantized.INT8, quantized.E4M3FN, quantized.E5M2, quantized.HIFLOAT8]


@pytest.fixture(params=[INSTRUCTION_SETS], ids="+".join)
def check(request, monkeypatch, poisoned_memory):
    """Checks a call on each instruction set, and without the kernels."""

    def check(name, x, architecture=None, **options):
        twin, chip = BY_NAME[name], architecture and chips.named(architecture)
        extra = {"architecture": architecture} if chip else {}
        want = twin.reference(x, **options, **extra)
        numbered = {**options, "dst_type": quantized.number(options["dst_type"])}
        run = functools.partial(
            twin.facts.compute, twin.facts.definition_on(chip), twin.facts.bind([x], numbered)
        )
        for isa, kernels in modules.items():
            monkeypatch.setattr(native, "kernels", kernels)
            assert_same_bits(run(), want, note=(isa, x.shape, x.stride(), options))
        with monkeypatch.context() as patch:
            patch.setattr(_quantizers, "_kernels_take", lambda _: False)
            assert_same_bits(run(), want, note=("plain", x.shape, options))

    with contextlib.ExitStack() as stack:
        modules = {isa: stack.enter_context(loaded(isa)) for isa in request.param}
        yield check


def check_every_cast(check, x):
    for form in ROW_FORMATS:
        check("dynamic_quant", x, dst_type=form)
    check("dynamic_quant", x, "910B", dst_type=quantized.INT8)
    for options in CASTS[: 4 if x.shape[-1] % 2 else 6]:
        check("dynamic_mx_quant", x, **options)


def beside_a_peak(values, peak):
    """Blocks of 32 that begin with `peak`, and together hold all the values that are no larger."""
    values = values[values.abs() <= peak]
    values = torch.cat([values, values[: -len(values) % 31]]).view(-1, 31)
    return torch.cat([torch.full_like(values[:, :1], peak), values], 1)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_every_value_as_an_amax(check, dtype):
    x = quantized.every_value(dtype)[:, None]
    check_every_cast(check, torch.cat([x, x * -0.37], 1))


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_every_value_as_an_element(check, dtype):
    x = quantized.every_value(dtype)
    check_every_cast(check, x.view(-1, 64))
    for form in ROW_FORMATS:  # with a scale of 1, ties stay ties
        check("dynamic_quant", beside_a_peak(x, quantized.LARGEST[form]), dst_type=form)
    for options in CASTS:
        binade = 2 ** int(quantized.LARGEST[options["dst_type"]]).bit_length()
        check("dynamic_mx_quant", beside_a_peak(x, binade * 255 / 256), **options)


def test_float32_on_either_side_of_each_tie_and_scale(check):
    x = quantized.every_value(torch.bfloat16).float()[::16]
    x = torch.cat([x, x.nextafter(x * 0), x.nextafter(x * 2), random_bits([4096], torch.float32)])
    check_every_cast(check, torch.stack([x, x * 0.3], 1))
    for peak in (6, 127, 448):
        check_every_cast(check, beside_a_peak(x, peak))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_zeros_extremes_and_short_blocks_at_every_length(check, dtype):
    for length in (1, 2, 15, 16, 30, 32, 34, 63, 64, 66, 96, 128, 130, 290):
        check_every_cast(check, quantized.hard_rows(length, dtype))


def test_a_hifloat8_target(check):
    for target in (15.0, 224.0, 0.1):
        x = quantized.hard_rows(70, torch.bfloat16)
        check("dynamic_quant", x, dst_type=quantized.HIFLOAT8, dst_type_max=target)


@pytest.mark.parametrize("shape", [(3, 2, 6), (7, 41, 1030)], ids=str)
def test_every_layout_on_several_threads(check, threads, shape):
    with threads(3):
        for x in layouts(shape, torch.bfloat16):
            check("dynamic_quant", x, dst_type=quantized.INT8)
            check("dynamic_mx_quant", x, dst_type=quantized.E2M1)


def test_rows_longer_than_the_buffer(check, threads):
    with threads(3):
        check("dynamic_quant", torch.randn(70_000, 2).T, dst_type=quantized.E4M3FN)


@pytest.mark.parametrize("function", [cann.dynamic_quant, cann.dynamic_mx_quant])
def test_a_freed_storage_is_refused(function):
    x = torch.ones(2, 64)
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="input needs 512 bytes"):
        function(x)
