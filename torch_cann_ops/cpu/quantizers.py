"""The kernels of ``dynamic_quant`` and ``dynamic_mx_quant``, for a non-empty ``x``."""

import torch
from torch import Tensor

from ..formats import Format
from ..meta.dynamic_mx_quant import result_shapes
from . import native
from .results import allocate

DTYPES = (torch.float32, torch.bfloat16, torch.float16)


def by_row(x: Tensor, form: Format, target: float, multiplies: bool) -> tuple[Tensor, Tensor]:
    op = "dynamic_quant"
    operand = native.describe(op, "input", x)
    y, scale = allocate(op, x.shape, form.dtype), allocate(op, x.shape[:-1], torch.float32)
    native.kernels.dynamic_quant(operand, target, multiplies, *_destination(y, scale))
    return y, scale


def by_mx_block(x: Tensor, form: Format, round_mode: str, scale_alg: int) -> tuple[Tensor, Tensor]:
    op = "dynamic_mx_quant"
    operand = native.describe(op, "input", x)
    y_shape, scale_shape = result_shapes(x.shape, form)
    y, scale = allocate(op, y_shape, form.dtype), allocate(op, scale_shape, torch.uint8)
    rounding = scale_alg == 1, round_mode == "round"
    native.kernels.dynamic_mx_quant(operand, *rounding, *_destination(y, scale))
    return y, scale


def _destination(y: Tensor, scale: Tensor) -> tuple[int, ...]:
    return y.data_ptr(), native.CODES[y.dtype], scale.data_ptr(), torch.get_num_threads()
