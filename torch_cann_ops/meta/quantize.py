import torch
from torch import Tensor

from .. import formats
from ..formats import Format
from . import quantized
from .common import FLOAT_DTYPES, check_tensor

OP = "quantize"
_ZERO_POINT_DTYPES = (*FLOAT_DTYPES, torch.int8, torch.uint8, torch.int32)
# PyTorch's quantised dtypes stand for the integers that hold them.
_PLAIN = {torch.qint8: torch.int8, torch.quint8: torch.uint8, torch.qint32: torch.int32}


def result_type(dtype: int | torch.dtype, div_mode: bool) -> Format | torch.dtype:
    """The format; or uint8 or int32, which only this op has, and only when it divides."""
    named = formats.BY_SCALAR_TYPE.get(dtype) if isinstance(dtype, int) else dtype
    named = _PLAIN.get(named, named) if named else None
    if named is torch.int8:
        return formats.INT8
    if div_mode and named and named in (torch.uint8, torch.int32):
        return named
    if named is torch.int32:  # as eight int4 codes are returned
        return formats.INT4
    choices = (formats.INT8, *formats.FLOAT8, *(() if div_mode else (formats.INT4,)))
    others = ("torch.uint8", "torch.int32") if div_mode else ()
    return quantized.check_format(OP, "dtype", dtype, choices, others)


def scaled_dim(input: Tensor, scales: Tensor, axis: int, div_mode: bool) -> int:
    """The negative dim along which ``scales`` runs."""
    if scales.numel() == 1 or (not div_mode and axis >= -1):
        return -1
    if not div_mode and axis != -2:
        raise RuntimeError(f"{OP}: axis is {axis}, but must be at least -2 unless div_mode is True")
    quantized.check_axis(OP, axis, input)
    return axis % input.dim() - input.dim()


def check(
    input: Tensor, scales: Tensor, zero_points: Tensor | None, dtype: int, axis: int, div_mode: bool
) -> None:
    quantized.check_input(OP, "input", input, 1)
    check_tensor(OP, "scales", scales, FLOAT_DTYPES)
    if isinstance(form := result_type(dtype, div_mode), Format):
        quantized.check_packing(OP, "input", input.shape[-1], form)
    dim = scaled_dim(input, scales, axis, div_mode)
    shapes = [[input.shape[dim]], [1]]
    if not div_mode:
        ones = [1] * input.dim()
        shapes += [[*ones[:dim], input.shape[dim], *ones[: -dim - 1]], ones]
    quantized.check_operand(OP, "scales", scales, input, shapes)
    if zero_points is not None:
        shapes = [[*scales.shape]]
        quantized.check_operand(OP, "zero_points", zero_points, input, shapes, _ZERO_POINT_DTYPES)
