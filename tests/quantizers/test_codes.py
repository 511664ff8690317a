"""The casts of every format, against ml_dtypes and en_dtypes."""

import ml_dtypes
import numpy as np
import pytest
import torch

from tests.records import quantized as reference
from tests.tensors import assert_same_bits
from torch_cann_ops import formats
from torch_cann_ops.composite import codes, quantizers

FORMATS = {number: formats.BY_TORCH_NPU_TYPE[number] for number in reference.LARGEST}
MODES = [(n, mode) for n, form in FORMATS.items() for mode in form.round_modes if mode != "hybrid"]


def hard_values():
    """Every 16-bit value, which includes every tie, and the float32 on either side of each."""
    exact = torch.cat([reference.every_value(t).float() for t in (torch.bfloat16, torch.float16)])
    return torch.cat([exact, *(exact.nextafter(torch.tensor(end)) for end in (-np.inf, np.inf))])


@pytest.mark.parametrize(("number", "round_mode"), [*MODES, (reference.INT8, "round")])
def test_encode(number, round_mode):
    values = hard_values()
    want = reference.encode(values.numpy(), number, round_mode)
    np.testing.assert_array_equal(codes.encode(values, FORMATS[number], round_mode), want)


@pytest.mark.parametrize("number", FORMATS)
def test_decode_and_packing(number):
    form = FORMATS[number]
    every_code = torch.arange(2**form.bits, dtype=torch.uint8).view(2, -1)
    want = reference.decode(every_code.numpy(), number)
    assert_same_bits(codes.decode(every_code, form), torch.from_numpy(want))
    packed = codes.pack(every_code, form)
    assert_same_bits(packed, reference.stored(every_code.numpy(), number))
    assert_same_bits(codes.unpack(packed, form), every_code)


def test_decode_e8m0():
    every_code = torch.arange(256, dtype=torch.uint8)
    want = every_code.numpy().view(ml_dtypes.float8_e8m0fnu).astype(np.float32)
    assert_same_bits(codes.decode(every_code, formats.E8M0), torch.from_numpy(want))


@pytest.mark.parametrize("axis", [0, 1, -1, -2])
def test_scales_come_back_from_the_cards_layout(axis):
    x = torch.randn(70, 3, 96) * 2.0 ** torch.randint(-20, 20, (70, 3, 1))
    _, scales = quantizers.by_mx_block(x, formats.E4M3FN, axis)
    pairs = quantizers.pair_scales(scales, axis)
    np.testing.assert_array_equal(
        pairs, reference.by_mx_block(x.numpy(), reference.E4M3FN, axis)[1]
    )
    unpaired = quantizers.unpair_scales(pairs, axis)
    assert torch.equal(unpaired.narrow(axis, 0, scales.shape[axis]), scales)
