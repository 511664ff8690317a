"""The 8-bit formats in int32 tensor arithmetic that the 910B's AI Core has.

That rules out shifts and float8 casts. Integers that are divided stay below 2^24, since CANN does
not say that larger ones divide exactly. The unit of work is the upper half of a float32 without its
sign, called a magnitude: 8 bits of exponent and 7 of mantissa.
"""

import torch
from torch import Tensor

from .. import formats

_INFINITY = 0x7F80
_FP8_LAYOUTS = {formats.E4M3FN: (3, 7, 0x7E), formats.E5M2: (2, 15, 0x7B)}  # mantissa, bias, top


def encode(value: Tensor, form: formats.Format, round_mode: str) -> Tensor:
    """The uint8 codes of float32 values: rounded once, saturated, and with NaN as 0."""
    bits = value.view(torch.int32)
    upper = ((bits & 0x7FFF0000).float() * 2.0**-16).int()  # exact: 15 significant bits
    lower = bits & 0xFFFF
    sticky = upper | lower.clamp(max=1)
    sign = (bits < 0).int() * 0x80
    if form == formats.HIFLOAT8:
        code = _encode_hifloat8(upper, lower, hybrid=round_mode == "hybrid")
        code = code + sign * code.clamp(max=1)  # there is no -0
    else:
        code = _encode_fp8(value, sticky, *_FP8_LAYOUTS[form]) + sign
    return (code * (sticky <= _INFINITY).int()).to(torch.uint8)


def decoding_table(form: formats.Format, device: torch.device) -> Tensor:
    """The float32 value of each code, computed on the device so that no copy waits for the host."""
    codes = torch.arange(256, dtype=torch.int32, device=device)
    code = codes & 0x7F
    if form == formats.HIFLOAT8:
        magnitude = _decode_hifloat8(code)
        magnitude = _replace(magnitude, code == 0x6F, _INFINITY)
        value = _as_float(_replace(magnitude, codes == 0x80, _INFINITY + 0x40))
    else:
        mantissa_bits, bias, largest = _FP8_LAYOUTS[form]
        magnitude = code * 2 ** (7 - mantissa_bits) + _power(-bias)
        magnitude = _replace(magnitude, code > largest, _INFINITY + 0x40)
        if form == formats.E5M2:
            magnitude = _replace(magnitude, code == largest + 1, _INFINITY)
        subnormal = code.float() * 2.0 ** (1 - bias - mantissa_bits)
        value = torch.where(code < 2**mantissa_bits, subnormal, _as_float(magnitude))
    return torch.where(codes < 0x80, value, value * -1.0)


def absolute_bits(values: Tensor) -> Tensor:
    """All 31 bits of each ``abs(float32(value))``, as int32.

    As integers they keep their order, and NaN is the largest, on every back end. A float maximum
    may drop a NaN (gloo's does) or flush a subnormal.
    """
    return values.float().view(torch.int32) & 0x7FFFFFFF


def _power(exponent: int) -> int:
    """The magnitude of 2^exponent."""
    return (127 + exponent) * 128


def _as_float(magnitude: Tensor) -> Tensor:
    return (magnitude * 0x10000).view(torch.float32)


def _replace(values: Tensor, mask: Tensor, constant: int) -> Tensor:
    # torch.where would copy the constant from the host.
    return values + (constant - values) * mask.int()


def _encode_fp8(value: Tensor, sticky: Tensor, mantissa_bits: int, bias: int, top: int) -> Tensor:
    step = 2 ** (7 - mantissa_bits)
    rebiased = sticky - _power(-bias)
    normal = (rebiased + (step // 2 - 1) + (rebiased & step).clamp(max=1)) // step
    # Added to a float whose last place is the subnormals' step, the value is rounded by the adder.
    subnormal = (value.abs() + 2.0 ** (24 - bias - mantissa_bits)).view(torch.int32) & 0xFF
    return torch.where(sticky < _power(1 - bias), subnormal, normal).clamp(max=top)


def _encode_hifloat8(upper: Tensor, lower: Tensor, *, hybrid: bool) -> Tensor:
    exponent = upper // 128 - 127
    distance = exponent.abs()
    # The last kept mantissa bit: 3, 2, 1 or 0 bits are kept as the exponent moves away from 0.
    step = 16 + (distance > 3).int() * 16 + (distance > 7).int() * 32 + (distance > 15).int() * 64
    dropped = upper & (step - 1)
    # As integers, since a `where` of bools would run on the AI CPU.
    round_up = (dropped * 2 >= step).int()
    alive = (exponent >= -23).int()
    if hybrid:
        threshold = lower & 0x3FFF
        fraction = (dropped * 0x10000 + lower) // (step * 4)  # the top 14 dropped bits
        round_up = torch.where(distance > 3, (fraction >= threshold).int(), round_up)
        alive = torch.where(exponent == -23, (0x2000 + fraction // 2 >= threshold).int(), alive)
    rounded = (upper - dropped + round_up * step).clamp(_power(-22), _power(15))

    exponent = rounded // 128 - 127
    distance = exponent.abs()
    eighths = distance * 8 + (rounded & 0x7F) // 16
    near = eighths + 8 + (distance > 1).int() * 8
    code = torch.where(distance > 3, eighths // 2 + 0x30, near)
    code = torch.where(distance > 7, eighths // 4 + 0x50, code)
    code = code + (exponent < 0).int() * distance.clamp(max=2) * 8
    return torch.where(exponent < -15, exponent + 23, code) * alive


def _decode_hifloat8(code: Tensor) -> Tensor:
    sign_bit = (code >= 0x10).int() * 8 + (code >= 0x20).int() * 8  # of the exponent
    negative = code & sign_bit
    rest = code - negative
    eighths = rest - 8 - (code >= 0x20).int() * 8
    eighths = torch.where(code >= 0x40, (rest - 0x30) * 2, eighths)
    eighths = torch.where(code >= 0x60, (rest - 0x50) * 4, eighths)
    exponent = (eighths // 8) * (1 - negative.clamp(max=1) * 2)
    normal = (exponent + 127) * 128 + (eighths & 7) * 16
    return torch.where(code < 8, (code * 128 + _power(-23)) * code.clamp(max=1), normal)
