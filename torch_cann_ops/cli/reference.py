"""The ops from their definitions, on the CPU. It shares no code with the rest of the package."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

#: The dtype that holds each format's codes, by ``dst_type``.
CODE_DTYPES = {34: torch.uint8, 35: torch.float8_e5m2, 36: torch.float8_e4m3fn}


def as_bytes(x: Tensor) -> Tensor:
    """The elements' bytes, in one more dim."""
    return x.as_strided((*x.shape, 1), (*x.stride(), 1)).view(torch.uint8)


def argmin(
    x: Tensor, dim: int | None, keepdim: bool = False, out_dtype: torch.dtype = torch.int64
) -> Tensor:
    x = x.double() if x.is_floating_point() else x.long()
    rows = x.reshape(-1) if dim is None else x.movedim(dim, -1)
    is_nan = rows != rows
    wins = torch.where(is_nan.any(-1, keepdim=True), is_nan, rows == rows.amin(-1, keepdim=True))
    first = torch.where(wins, torch.arange(rows.shape[-1]), rows.shape[-1]).amin(-1).to(out_dtype)
    if not keepdim:
        return first
    return first.reshape([1] * x.dim()) if dim is None else first.unsqueeze(dim)


def broadcast_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Tiles too, which ``div`` needs."""
    data = as_bytes(x)[(None,) * (len(shape) - x.dim())]
    for dim, length in enumerate(shape):
        if length != -1:
            data = data.index_select(dim, torch.arange(length) % data.shape[dim])
    return data.view(x.dtype).squeeze(-1)


def split_v(x: Tensor, sizes: Sequence[int] | Tensor, dim: int | Tensor) -> list[Tensor]:
    dim = int(dim) % x.dim()
    lengths = [int(size) for size in sizes]
    lengths = [x.shape[dim] - sum(lengths) - 1 if n == -1 else n for n in lengths]
    starts = [sum(lengths[:piece]) for piece in range(len(lengths))]
    return [x.narrow(dim, start, n) for start, n in zip(starts, lengths, strict=True)]


def div(x: Tensor, divisor: Tensor, out_dtype: torch.dtype | None = None) -> Tensor:
    # float64 has bits enough that rounding its quotient again gives the float32 one.
    quotient = x.double() / broadcast_to(divisor, x.shape).double()
    if torch.float64 not in (x.dtype, divisor.dtype):
        quotient = _round(quotient, torch.float32)
    return _round(quotient, out_dtype or x.dtype)


def grouped_quant_max(
    x: Tensor,
    scale: Tensor,
    group_list: Tensor,
    round_mode: str,
    dst_type: int,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[Tensor, Tensor]:
    factor, groups = _scale_of_elements(x, scale, group_list, group_list_type)
    codes = _encode((x.double() * factor).float(), dst_type, round_mode)
    amax = [x[rows].abs().max() if x[rows].numel() else x.new_zeros(()) for rows in groups]
    return codes.view(CODE_DTYPES[dst_type]), torch.stack(amax)


def grouped_dequant(
    y: Tensor,
    scale: Tensor,
    group_list: Tensor,
    out_dtype: torch.dtype = torch.float32,
    group_list_type: int = 0,
    padded: bool = False,
) -> Tensor:
    factor, _ = _scale_of_elements(y, scale, group_list, group_list_type)
    values = code_values(y.dtype)[y.view(torch.uint8).long()]
    return _round(torch.where(factor == 0, 0.0, values / factor).float(), out_dtype)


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


def _encode(values: Tensor, dst_type: int, round_mode: str) -> Tensor:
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


def _scale_of_elements(
    data: Tensor, scale: Tensor, group_list: Tensor, group_list_type: int
) -> tuple[Tensor, list[slice]]:
    """Also returns each group's rows."""
    ends = (group_list.cumsum(0) if group_list_type else group_list).tolist()
    groups = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
    factor = torch.zeros(data.shape, dtype=torch.float64)
    for rows, value in zip(groups, scale.tolist(), strict=True):
        factor[rows] = value
    return factor, groups


def _round(values: Tensor, dtype: torch.dtype) -> Tensor:
    """To nearest even, in one step."""
    if dtype.itemsize == 2:
        info, values = torch.finfo(dtype), values.double()
        binade = torch.ldexp(torch.full_like(values, 0.5), values.frexp().exponent.clamp(max=200))
        step = binade.clamp(min=info.smallest_normal) * info.eps
        values = (values / step).round() * step
    return values.to(dtype)
