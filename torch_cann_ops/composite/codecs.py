"""The 8-bit formats in int32 tensor arithmetic that the 910B's AI Core has.

That rules out shifts and float8 casts. Integers that are divided stay below 2^24, since CANN does
not say that larger ones divide exactly. The unit of work is the upper half of a float32 without its
sign, called a magnitude: 8 bits of exponent and 7 of mantissa.

A Python int reaches CANN as an int64, and before the 950 that makes ``&``, ``//``, ``<`` and ``>``
compute in int64. Those take their constants from ``_constants`` here.
"""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from .. import formats

_INFINITY = 0x7F80
_FP8_LAYOUTS = {formats.E4M3FN: (3, 7, 0x7E), formats.E5M2: (2, 15, 0x7B)}  # mantissa, bias, top


def encode(value: Tensor, form: formats.Format, round_mode: str) -> Tensor:
    """The uint8 codes of float32 values: rounded once, saturated, and with NaN as 0."""
    bits = value.view(torch.int32)
    i32 = _constants(bits)
    upper = _upper_half(bits & i32(0x7FFF0000))
    lower = bits & i32(0xFFFF)
    sticky = upper | lower.clamp(max=1)
    sign = bits.clamp(-1, 0) * -0x80
    if form == formats.HIFLOAT8:
        code = _encode_hifloat8(upper, lower, hybrid=round_mode == "hybrid")
        code = code + sign * code.clamp(max=1)  # there is no -0
    else:
        code = _encode_fp8(value, sticky, *_FP8_LAYOUTS[form]) + sign
    return (code * (sticky <= i32(_INFINITY)).int()).to(torch.uint8)


def encoding_table(form: formats.Format, round_mode: str) -> Tensor:
    """The code of each bfloat16 value, on the CPU, in the order of their bits as an int16."""
    upper = torch.arange(-0x8000, 0x8000, dtype=torch.int32, device="cpu")
    return encode(_as_float(upper), form, round_mode)


def look_up(value: Tensor, table: Tensor) -> Tensor:
    """``encode`` by an ``encoding_table``; not for hybrid rounding, which depends on every bit.

    The other modes need to know of a float32's lower half only whether it is zero.
    """
    bits = value.view(torch.int32)
    lower = bits & _constants(bits)(0xFFFF)
    index = (_upper_half(bits - lower) | lower.clamp(max=1)) + 0x8000
    return table.index_select(0, index.reshape(-1)).view(value.shape)


def decoding_table(form: formats.Format, device: torch.device) -> Tensor:
    """The float32 value of each code, computed on the device so that no copy waits for the host."""
    codes = torch.arange(256, dtype=torch.int32, device=device)
    i32 = _constants(codes)
    code = codes & i32(0x7F)
    if form == formats.HIFLOAT8:
        magnitude = _decode_hifloat8(code).masked_fill(code == 0x6F, _INFINITY)
        value = _as_float(magnitude.masked_fill(codes == 0x80, _INFINITY + 0x40))
    else:
        mantissa_bits, bias, largest = _FP8_LAYOUTS[form]
        magnitude = code * 2 ** (7 - mantissa_bits) + _power(-bias)
        magnitude = magnitude.masked_fill(code > i32(largest), _INFINITY + 0x40)
        if form == formats.E5M2:
            magnitude = magnitude.masked_fill(code == largest + 1, _INFINITY)
        subnormal = code.float() * 2.0 ** (1 - bias - mantissa_bits)
        value = torch.where(code < i32(2**mantissa_bits), subnormal, _as_float(magnitude))
    return torch.where(codes == code, value, value * -1.0)


def absolute_bits(values: Tensor) -> Tensor:
    """All 31 bits of each ``abs(float32(value))``, as int32.

    As integers they keep their order, and NaN is the largest, on every back end. A float maximum
    may drop a NaN (gloo's does) or flush a subnormal.
    """
    bits = values.float().view(torch.int32)
    return bits & _constants(bits)(0x7FFFFFFF)


def _constants(like: Tensor) -> Callable[[int], Tensor]:
    """Makes 0-d tensors of that dtype and device. They are filled there, so no copy waits."""
    return functools.partial(like.new_full, ())


def _upper_half(bits: Tensor) -> Tensor:
    """``bits >> 16`` where the lower half is zero, so that float32 holds them exactly."""
    return (bits.float() * 2.0**-16).int()


def _power(exponent: int) -> int:
    """The magnitude of 2^exponent."""
    return (127 + exponent) * 128


def _as_float(magnitude: Tensor) -> Tensor:
    return (magnitude * 0x10000).view(torch.float32)


def _encode_fp8(value: Tensor, sticky: Tensor, mantissa_bits: int, bias: int, top: int) -> Tensor:
    i32, step = _constants(sticky), 2 ** (7 - mantissa_bits)
    rebiased = sticky - _power(-bias)
    normal = (rebiased + (step // 2 - 1) + (rebiased & i32(step)).clamp(max=1)) // i32(step)
    # Added to a float whose last place is the subnormals' step, the value is rounded by the adder.
    subnormal = (value.abs() + 2.0 ** (24 - bias - mantissa_bits)).view(torch.int32) & i32(0xFF)
    return torch.where(sticky < i32(_power(1 - bias)), subnormal, normal).clamp(max=top)


def _encode_hifloat8(upper: Tensor, lower: Tensor, *, hybrid: bool) -> Tensor:
    i32 = _constants(upper)
    exponent = upper // i32(128) - 127
    distance = exponent.abs()
    # The last kept mantissa bit: 3, 2, 1 or 0 bits are kept as the exponent moves away from 0.
    far = distance > i32(3)
    step = 16 + far.int() * 16 + (distance > i32(7)).int() * 32 + (distance > i32(15)).int() * 64
    dropped = upper & (step - 1)
    # As integers, since a `where` of bools would run on the AI CPU.
    round_up = (dropped * 2 >= step).int()
    alive = (exponent >= i32(-23)).int()
    if hybrid:
        threshold = lower & i32(0x3FFF)
        fraction = (dropped * 0x10000 + lower) // (step * 4)  # the top 14 dropped bits
        round_up = torch.where(far, (fraction >= threshold).int(), round_up)
        survives = 0x2000 + fraction // i32(2) >= threshold
        alive = torch.where(exponent == -23, survives.int(), alive)
    rounded = (upper - dropped + round_up * step).clamp(_power(-22), _power(15))

    exponent = rounded // i32(128) - 127
    distance = exponent.abs()
    eighths = distance * 8 + (rounded & i32(0x7F)) // i32(16)
    near = eighths + distance.clamp(1, 2) * 8
    code = torch.where(distance > i32(3), eighths // i32(2) + 0x30, near)
    code = torch.where(distance > i32(7), eighths // i32(4) + 0x50, code)
    code = code - exponent.clamp(-2, 0) * 8  # the exponent's sign
    return torch.where(exponent < i32(-15), exponent + 23, code) * alive


def _decode_hifloat8(code: Tensor) -> Tensor:
    i32 = _constants(code)
    sign_bit = (code // i32(0x10)).clamp(max=2) * 8  # of the exponent
    negative = code & sign_bit
    rest = code - negative
    eighths = rest - sign_bit.clamp(min=8)
    eighths = torch.where(code >= i32(0x40), (rest - 0x30) * 2, eighths)
    eighths = torch.where(code >= i32(0x60), (rest - 0x50) * 4, eighths)
    exponent = (eighths // i32(8)) * (1 - negative.clamp(max=1) * 2)
    normal = (exponent + 127) * 128 + (eighths & i32(7)) * 16
    return torch.where(code < i32(8), (code * 128 + _power(-23)) * code.clamp(max=1), normal)
