"""The 8-bit formats, from their definitions."""

import math

import torch
from torch import Tensor

#: The dtype that holds each format's codes, by CANN's number for it.
CODE_DTYPES = {34: torch.uint8, 35: torch.float8_e5m2, 36: torch.float8_e4m3fn}
#: Each round mode and ``dst_type``.
MODES = {
    "E4M3FN": ("rint", 36),
    "E5M2": ("rint", 35),
    "HiFloat8": ("round", 34),
    "hybrid HiFloat8": ("hybrid", 34),
}


def cann_number(dst_type: int | torch.dtype) -> int:
    """torch_npu's numbers are 256 above CANN's."""
    if isinstance(dst_type, int):
        return dst_type % 256
    return next(number for number, dtype in CODE_DTYPES.items() if dtype == dst_type)


def code_values(dtype: torch.dtype) -> Tensor:
    """The float64 value of each of a format's 256 codes."""
    if dtype != torch.uint8:
        return torch.arange(256, dtype=torch.uint8).view(dtype).double()
    positive = [_hifloat8(f"{code:07b}") for code in range(128)]
    values = [*positive, math.nan, *(-value for value in positive[1:])]
    return torch.tensor(values, dtype=torch.float64)


def _hifloat8(bits: str) -> float:
    """A prefix that gives the exponent's width, then the exponent, then the mantissa."""
    if bits == "1101111":
        return math.inf
    if bits.startswith("0000"):
        return math.ldexp(1, int(bits, 2) - 23) if "1" in bits else 0.0
    widths = {"0001": 0, "001": 1, "01": 2, "10": 3, "11": 4}
    prefix = next(prefix for prefix in widths if bits.startswith(prefix))
    field, mantissa = bits[len(prefix) :][: widths[prefix]], bits[len(prefix) + widths[prefix] :]
    exponent = int("1" + field[1:], 2) * (-1 if field[0] == "1" else 1) if field else 0
    return math.ldexp(int("1" + mantissa, 2), exponent - len(mantissa))


def encode(values: Tensor, dst_type: int, round_mode: str) -> Tensor:
    """Finds the two codes on either side of each float32 value, and picks one."""
    grid, codes = code_values(CODE_DTYPES[dst_type])[:128].sort()
    grid, codes = grid[grid.isfinite()], codes[grid.isfinite()]
    magnitude = values.double().abs().nan_to_num(0).minimum(grid[-1]).contiguous()
    below = (torch.searchsorted(grid, magnitude, right=True) - 1).clamp(max=len(grid) - 2)
    fraction = (magnitude - grid[below]) / (grid[below + 1] - grid[below])
    up = fraction >= 0.5
    if round_mode == "rint":
        up &= (fraction > 0.5) | (codes[below] % 2 == 1)
    elif round_mode == "hybrid":
        far_from_one = (magnitude >= 16) | ((magnitude < 2**-3) & (magnitude >= 2**-23))
        up = torch.where(far_from_one, fraction * 2**14 >= values.view(torch.int32) % 2**14, up)
    code = codes[below + up]
    negative = values.signbit() & ~values.isnan() & ((code != 0) | (round_mode == "rint"))
    return (code + 128 * negative).to(torch.uint8)
