"""The quantisers that MoeInitRoutingV3 applies to the tokens that it dispatches, by ``quant_mode``.

Each takes [tokens, hidden], and gives the codes and the scales that the op returns, or None for the
scales if the card writes none. CANN's source has the int8 kernels. For the others, which need a
950, the formulas are those that op-plugin's tests expect.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..formats import E2M1, E4M3FN, E5M2, E8M0, HIFLOAT8, INT8, MX_BLOCK, Format
from . import codes, quantizers

STATIC, DYNAMIC, HIFLOAT8_CAST, HIFLOAT8_SCALED, MXFP4 = 0, 1, 6, 7, 9
Quantized = tuple[Tensor, Tensor | None]

_FP8_BLOCK = 128
_LEAST_AMAX = 1e-4
_JUST_UNDER_HALF = 0.5 - 2**-25  # adding 0.5 itself would take this float up to 1


def _to_int8(x: Tensor) -> Quantized:
    return codes.pack(codes.encode(x, INT8), INT8), None


def _int8_by_token(x: Tensor) -> Quantized:
    amax = quantizers.amax_over(x, (1,))
    scale = amax / torch.full_like(amax, INT8.largest)  # a number would become its reciprocal
    y = (x / scale).nan_to_num_(0).clamp_(-128, 127)
    # Ties go away from zero. The kernel first truncates to float16, which changes no code.
    return y.add_(y.sign(), alpha=_JUST_UNDER_HALF).to(torch.int8), scale[:, 0]


def _to_hifloat8(x: Tensor) -> Quantized:
    return codes.encode(x.float(), HIFLOAT8), None


def _hifloat8_by_token(x: Tensor) -> Quantized:
    y, scale = quantizers.by_row(x, HIFLOAT8)
    return y, scale[:, 0]


def _mxfp4(x: Tensor) -> Quantized:
    y, scales = quantizers.by_mx_block(x, E2M1)
    return codes.pack(y, E2M1), quantizers.pair_scales(scales)


def _fp8_by_block(form: Format, x: Tensor) -> Quantized:
    y, scales = quantizers.by_block(x, form, 1, _FP8_BLOCK)
    return codes.pack(y, form), quantizers.pair_scales(scales)


def _rounding_up(form: Format, least: float, x: Tensor, block: int) -> tuple[Tensor, Tensor]:
    """Each block's scale is the least power of two with which nothing saturates."""
    least_normal = form.largest * torch.finfo(torch.float32).smallest_normal
    y, scales = quantizers.by_mx_block(
        x, form, block=block, scale_alg=1, least_amax=max(least, least_normal)
    )
    if least:  # which here holds for a block of zeros too
        scales = scales.clamp(min=127 + math.ceil(math.log2(least / form.largest)))
    return codes.pack(y, form), scales


def _mxfp8(form: Format, least: float, x: Tensor) -> Quantized:
    if x.dtype == torch.float16:
        # The card truncates amax to bfloat16. That matters only just above 1.75 times a power of
        # two, where it changes no code.
        bits = x.float().view(torch.int32)
        x = bits.where(bits & 0x7F0000 != 0x600000, bits & ~0xFFFF).view(torch.float32)
    y, scales = _rounding_up(form, least, x, MX_BLOCK)
    return y, quantizers.pair_scales(scales).flatten(1).view(torch.float8_e8m0fnu)


def _fp8_by_group(form: Format, least: float, x: Tensor) -> Quantized:
    y, scales = _rounding_up(form, least, x, _FP8_BLOCK)
    return y, codes.decode(scales, E8M0).masked_fill(scales == 0, 0)


QUANTIZERS: dict[int, Callable[[Tensor], Quantized]] = {
    STATIC: _to_int8,
    DYNAMIC: _int8_by_token,
    2: partial(_mxfp8, E5M2, 0),
    3: partial(_mxfp8, E4M3FN, 0),
    4: partial(_fp8_by_group, E5M2, 0),
    5: partial(_fp8_by_group, E4M3FN, 0),
    HIFLOAT8_CAST: _to_hifloat8,
    HIFLOAT8_SCALED: _to_hifloat8,
    8: _hifloat8_by_token,
    MXFP4: _mxfp4,
    11: partial(_fp8_by_block, E5M2),
    12: partial(_fp8_by_block, E4M3FN),
    14: partial(_fp8_by_group, E5M2, _LEAST_AMAX),
    15: partial(_fp8_by_group, E4M3FN, _LEAST_AMAX),
    16: partial(_mxfp8, E5M2, _LEAST_AMAX),
    17: partial(_mxfp8, E4M3FN, _LEAST_AMAX),
}


def quantize(x: Tensor, mode: int, scale: Tensor | None, offset: Tensor | None) -> Quantized:
    """``scale`` multiplies ``x`` first, in the modes that read it."""
    x = x.float() if x.dtype == torch.float64 else x
    if scale is not None and offset is not None:
        x = (x.half() * scale.half() + offset.half()).float()
    elif scale is not None and mode in (DYNAMIC, HIFLOAT8_SCALED):
        x = x * scale.float()
    return QUANTIZERS[mode](x.detach())
