"""From float32 values to the codes of any quantised format, and back.

Codes are uint8, one for each value. ``pack`` turns them into the tensor that an op returns. Only
CPU tensors meet a float8 cast, so a 910B runs all but ``pack`` and ``unpack``.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from .. import formats
from ..formats import Format
from ..routing import auditing
from . import codecs

_INTEGERS = (formats.INT8, formats.INT4)
_FLOAT32_EXPONENT = 0x7F800000
_FLOAT32_ONE_BINADE = 0x800000


def encode(values: Tensor, form: Format, round_mode: str | None = None) -> Tensor:
    """The codes of float32 values: rounded once, saturated, and with NaN as 0."""
    round_mode = round_mode or form.round_modes[0]
    if form in _INTEGERS:
        codes = to_integers(values, -form.largest - 1, form.largest, round_mode).to(torch.int8)
        return (codes if form == formats.INT8 else codes & 0xF).view(torch.uint8)
    if form in formats.FLOAT4:
        return _encode_fp4(_saturated(values, -form.largest, form.largest), form, round_mode)
    if _has_cast(values, form):
        saturated = _saturated(values, -form.largest, form.largest)
        return saturated.to(form.dtype).view(torch.uint8)
    return codecs.encode(values, form, round_mode)


def decode(codes: Tensor, form: Format) -> Tensor:
    """The float32 value of each code."""
    if form == formats.INT8:
        return codes.view(torch.int8).float()
    if form == formats.E8M0:
        bits = (codes.int() * _FLOAT32_ONE_BINADE).clamp(min=_FLOAT32_ONE_BINADE // 2)
        return bits.view(torch.float32).masked_fill(bits == _FLOAT32_EXPONENT, torch.nan)
    table = (_four_bit_table if form.bits == 4 else codecs.decoding_table)(form, codes.device)
    return table.index_select(0, codes.reshape(-1).int()).view(codes.shape)


def pack(codes: Tensor, form: Format) -> Tensor:
    """The codes in the format's own dtype. Those of 4 bits share bytes along the last dim."""
    if form.bits == 4:
        codes = (codes[..., 0::2] + codes[..., 1::2] * 16).contiguous()
    if form == formats.INT4 and not codes.numel():  # an empty tensor's strides may forbid a view
        return codes[..., ::4].int()
    return codes.view(form.dtype)


def unpack(stored: Tensor, form: Format) -> Tensor:
    """Undoes ``pack``, whichever dtype holds the bytes."""
    codes = (stored if stored.itemsize == 1 else stored.contiguous()).view(torch.uint8)
    return torch.stack([codes & 0xF, codes >> 4], -1).flatten(-2) if form.bits == 4 else codes


def to_integers(values: Tensor, low: float, high: float, round_mode: str = "rint") -> Tensor:
    """Rounded and saturated, with NaN as 0, and still as floats."""
    return _ROUNDINGS[round_mode](_saturated(values, low, high))


def biased_exponent(values: Tensor) -> Tensor:
    """The exponent field of each float32, as int32: 0 for subnormals, and 255 for NaN."""
    field = values.view(torch.int32) & _FLOAT32_EXPONENT
    return (field.float() * (1 / _FLOAT32_ONE_BINADE)).int()


def _saturated(values: Tensor, low: float, high: float) -> Tensor:
    return values.clamp(low, high).nan_to_num_(0)


def _has_cast(values: Tensor, form: Format) -> bool:
    # To an audit of all ops the CPU stands for a card, which may refuse the cast.
    is_audited = not torch.compiler.is_compiling() and auditing.active()
    return values.is_cpu and form.dtype.is_floating_point and not is_audited


def _round_half_away(values: Tensor) -> Tensor:
    # Adding 0.5 would itself round, and take the float before 0.5 up to 1.
    return (values * 2).trunc() - values.trunc()


# They may overwrite their argument.
_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "rint": Tensor.round_,
    "round": _round_half_away,
    "floor": Tensor.floor_,
}


def _encode_fp4(values: Tensor, form: Format, round_mode: str) -> Tensor:
    def steps(size: float) -> Tensor:
        return _ROUNDINGS[round_mode](values * (1 / size)).abs_()

    if form == formats.E1M2:
        magnitude = steps(0.25)
    else:  # the step is 0.5 below 2, 1 below 4, and then 2
        magnitude = steps(0.5).minimum(steps(1) + 2).minimum(steps(2) + 4)
    return (magnitude.int() - values.view(torch.int32).clamp(-1, 0) * 8).to(torch.uint8)


def _four_bit_table(form: Format, device: torch.device) -> Tensor:
    low = torch.arange(8, dtype=torch.float32, device=device)
    if form == formats.INT4:
        return torch.cat([low, low - 8])
    positive = low / 4 if form == formats.E1M2 else (low / 2).maximum(low - 2).maximum(low * 2 - 8)
    return torch.cat([positive, positive * -1.0])
