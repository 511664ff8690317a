"""Reference conversions, from ml_dtypes, en_dtypes and NumPy."""

import math

import en_dtypes
import ml_dtypes
import numpy as np
import torch

# dst_type as CANN numbers it, and round mode.
MODES = [(36, "rint"), (35, "rint"), (34, "round"), (34, "hybrid")]
TORCH_DTYPES = {34: torch.uint8, 35: torch.float8_e5m2, 36: torch.float8_e4m3fn}
_NUMPY_DTYPES = {34: en_dtypes.hifloat8, 35: ml_dtypes.float8_e5m2, 36: ml_dtypes.float8_e4m3fn}
_LARGEST = {34: 32768, 35: 57344, 36: 448}


def cann_number(dst_type):
    aliases = {290: 34, 291: 35, 292: 36, torch.float8_e5m2: 35, torch.float8_e4m3fn: 36}
    return aliases.get(dst_type, dst_type)


def encode(values, dst_type, round_mode=None):
    """The uint8 codes of a float32 array."""
    largest = _LARGEST[dst_type]
    values = np.where(np.isnan(values), np.float32(0), values).clip(-largest, largest)
    if round_mode == "hybrid":
        distinct, inverse = np.unique(values, return_inverse=True)
        rounded = np.array([round_hybrid(value) for value in distinct.tolist()], np.float32)
        values = rounded[inverse].reshape(values.shape)
    return values.astype(_NUMPY_DTYPES[dst_type]).view(np.uint8)


def decode(codes, dst_type):
    """The float32 values of a uint8 array."""
    return codes.view(_NUMPY_DTYPES[dst_type]).astype(np.float32)


def round_hybrid(value):
    """The HiFloat8 value that hybrid rounding picks for a finite float32 value."""
    if abs(value) < 2.0**-23:
        return 0.0
    fraction, exponent = math.frexp(abs(value))
    exponent -= 1
    mantissa = int(fraction * 2**24) - 2**23
    precision = next((w for w, reach in ((3, 3), (2, 7), (1, 15)) if abs(exponent) <= reach), 0)
    step = 2.0 ** (max(exponent, -22) - precision)
    steps, rest = divmod(abs(value) / step, 1)
    up = rest >= 0.5 if abs(exponent) <= 3 else int(rest * 2**14) >= mantissa % 2**14
    return math.copysign(min((steps + up) * step, 32768), value)


def to_numpy(tensor):
    """The values as an array; 16-bit floats are widened to float32."""
    narrow = tensor.dtype in (torch.float16, torch.bfloat16)
    return (tensor.float() if narrow else tensor).detach().numpy()


@np.errstate(all="ignore")
def round_to(values, dtype):
    """A float array as a tensor, rounded once to nearest even."""
    values = np.array(values, np.float64, order="C")
    if dtype in (torch.float16, torch.bfloat16):
        info = torch.finfo(dtype)
        binade = np.maximum(np.ldexp(0.5, np.frexp(values)[1]), info.smallest_normal)
        values = np.asarray(np.rint(values / (binade * info.eps)) * (binade * info.eps))
    return torch.from_numpy(values).to(dtype)
