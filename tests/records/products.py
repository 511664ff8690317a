"""The products' formulas in NumPy and float64, for one pair of operands."""

import ml_dtypes
import numpy as np
import torch

from . import quantized

FP4 = (quantized.E2M1, quantized.E1M2)


def array(tensor):
    if tensor is None:
        return None
    if tensor.itemsize == 1:
        return tensor.view(torch.uint8).numpy()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()


def values(tensor, dtype=None):
    """What an operand holds. Integers stay integers."""
    if tensor.itemsize > 1:
        return array(tensor)
    form, codes = quantized.number(dtype or tensor.dtype), array(tensor)
    if form in FP4:
        axis = -1 if tensor.stride(-1) == 1 else -2
        codes = codes.swapaxes(axis, -1).repeat(2, -1)
        codes[..., 0::2] %= 16
        codes[..., 1::2] //= 16
        codes = codes.swapaxes(axis, -1)
    return quantized.decode(codes, form).astype(np.int64 if form == quantized.INT8 else np.float64)


def mx_scales(codes, depth):
    """From `[pairs, N, 2]` to `[depth, N]`."""
    powers = codes.view(ml_dtypes.float8_e8m0fnu).astype(np.float64)
    rows = [powers[k // 64, :, k // 32 % 2] for k in range(depth)]
    return np.array(rows).reshape(depth, codes.shape[1])


def spread(scales, shape, rows, columns):
    return scales[..., np.arange(shape[-2])[:, None] // rows, np.arange(shape[-1]) // columns]


def top_19_bits(scale):
    mantissa, exponent = np.frexp(scale)
    return np.ldexp(np.trunc(mantissa * 2**11), exponent - 11)


def unpacked(scale):
    """The scales and offsets in int64."""
    scale = scale.astype(np.int64)
    floats = (scale % 2**32).astype(np.uint32).view(np.float32).astype(np.float64)
    offset = scale // 2**37 % 512
    return top_19_bits(floats), np.where(offset > 255, offset - 512, offset)


def finish(sums, dtype, bias=None, scale=None, tokens=None, offset=None, packed=False):
    if scale is not None and scale.dtype.kind in "iu":
        (scale, held), packed = unpacked(scale), True
        offset = held if offset is None else offset
    elif packed:
        scale = top_19_bits(scale)
    if bias is not None and (bias.dtype.kind == "i" or (packed and sums.dtype.kind == "f")):
        sums, bias = sums + bias, None
    if dtype == torch.int32:
        return sums.astype(np.int32)
    y = sums * (1.0 if scale is None else scale) * (1 if tokens is None else tokens)
    y = y + (0 if bias is None else bias)
    if dtype != torch.int8:
        return y
    y, offset = (np.rint(part).clip(-256, 255) for part in (y, 0 if offset is None else offset))
    return (y + offset).clip(-128, 127).astype(np.int8)
