"""The quantisers' formulas in NumPy, over the casts of ml_dtypes and en_dtypes.

A format is named by torch_npu's number. Codes are uint8, one for each value, until `stored`.
"""

import math

import en_dtypes
import ml_dtypes
import numpy as np
import torch

from tests import casts

INT8, INT4, HIFLOAT8, E5M2, E4M3FN, E2M1, E1M2 = 258, 285, 290, 291, 292, 296, 297
LARGEST = {INT8: 127, INT4: 7, HIFLOAT8: 32768, E5M2: 57344, E4M3FN: 448, E2M1: 6, E1M2: 1.75}
_FP4 = {E2M1: ml_dtypes.float4_e2m1fn, E1M2: en_dtypes.float4_e1m2}
_DTYPES = {
    INT8: torch.int8,
    INT4: torch.int32,
    E5M2: torch.float8_e5m2,
    E4M3FN: torch.float8_e4m3fn,
}
_ALIASES = {None: INT8, 1: INT8, torch.qint8: INT8, torch.quint4x2: INT4, 23: E5M2, 24: E4M3FN}
f32 = np.float32


def number(dst_type):
    return {**{dtype: n for n, dtype in _DTYPES.items()}, **_ALIASES}.get(dst_type, dst_type)


def floats(tensor):
    return tensor.detach().float().numpy()


def every_value(dtype):
    return torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)


def hard_rows(length, dtype):
    """Rows of ordinary, zero, tiny and huge values, and some with one NaN or infinity."""
    info = torch.finfo(dtype)
    peaks = [1, 0, 1e-38, info.smallest_normal * info.eps, info.smallest_normal * 300, info.max]
    x = torch.rand(len(peaks) + 4, length, dtype=torch.float64) * 2 - 1
    x[:, length // 2] = 1
    x[: len(peaks)] *= torch.tensor(peaks, dtype=torch.float64)[:, None]
    x[-4, 0], x[-3, -1], x[-2, length // 2] = math.nan, math.inf, -math.inf
    return torch.cat([x, -x[:6]]).to(dtype)


def encode(values, form, round_mode=None):
    if form in (HIFLOAT8, E5M2, E4M3FN):
        return casts.encode(values, form - 256, round_mode)
    largest = LARGEST[form]
    values = np.where(np.isnan(values), f32(0), values)
    if form in (INT8, INT4):
        values = values.clip(-largest - 1, largest).astype(np.float64)
        away = np.copysign(np.floor(abs(values) + 0.5), values)
        rounded = away if round_mode == "round" else np.rint(values)
        return rounded.astype(np.int8).view(np.uint8) & (2 * largest + 1)
    values = values.clip(-largest, largest)
    if round_mode in ("round", "floor"):
        grid = decode(np.arange(8, dtype=np.uint8), form)
        size = abs(values)
        below = grid[np.searchsorted(grid, size, "right") - 1]
        above = grid[np.searchsorted(grid, size, "left")]
        up = values < 0 if round_mode == "floor" else size >= (below + above) / 2
        values = np.copysign(np.where(up, above, below), values)
    return values.astype(_FP4[form]).view(np.uint8)


def decode(codes, form):
    if form in (HIFLOAT8, E5M2, E4M3FN):
        return casts.decode(codes, form - 256)
    return codes.view({INT8: np.int8, INT4: ml_dtypes.int4, **_FP4}[form]).astype(f32)


def stored(codes, form):
    """The tensor that an op returns."""
    if form in (INT4, E2M1, E1M2):
        codes = codes[..., 0::2] | codes[..., 1::2] << 4
    codes = np.ascontiguousarray(codes)
    if form == INT4:
        return torch.from_numpy(codes.view(np.int32))
    return torch.from_numpy(codes).view(_DTYPES.get(form, torch.uint8))


@np.errstate(all="ignore")
def by_row(x, form, architecture="950", target=None, axis=-1):
    target = f32(target or LARGEST[form])
    amax = abs(x).max(axis, keepdims=True, initial=0)
    scale = amax * (f32(1) / target)
    if architecture == "310P":
        scaled = x.astype(np.float16) * (target / amax).astype(np.float16)
        return encode(scaled.astype(f32), form, "round"), scale
    return encode(x * (target / amax) if architecture == "910B" else x / scale, form), scale


@np.errstate(all="ignore")
def by_mx_block(x, form, axis=-1, block=32, round_mode=None, scale_alg=0, least_amax=0):
    """The scales are in the card's layout."""
    x = np.moveaxis(x, axis, -1)
    codes = np.empty(x.shape, np.uint8)
    scales = np.zeros((*x.shape[:-1], math.ceil(x.shape[-1] / block / 2), 2), np.uint8)
    for index, start in enumerate(range(0, x.shape[-1], block)):
        part = x[..., start : start + block]
        amax = abs(part).max(-1, keepdims=True)
        if scale_alg:
            exact = np.maximum(amax, f32(least_amax)) * (f32(1) / f32(LARGEST[form]))
            exponent = np.ceil(np.log2(exact.astype(np.float64)))
        else:
            exponent = np.floor(np.log2(amax.astype(np.float64))) - int(math.log2(LARGEST[form]))
        exponent = np.where(amax == 0, -127, exponent.clip(min=-127))
        scale = np.where(np.isfinite(amax), 2**exponent, np.nan).astype(f32)
        codes[..., start : start + block] = encode(part / scale, form, round_mode)
        scales[..., index // 2, index % 2] = (
            scale[..., 0].astype(ml_dtypes.float8_e8m0fnu).view("B")
        )
    scales = np.moveaxis(scales, -2, axis % x.ndim)
    return np.moveaxis(codes, -1, axis), np.ascontiguousarray(scales)
