import math

from torch import Tensor

from .. import formats
from ..formats import Format
from . import quantized

OP = "dynamic_block_quant"


def format_of(dst_type: object) -> Format:
    return quantized.check_format(OP, "dst_type", dst_type, (formats.INT8, *formats.FLOAT8))


def check(
    x: Tensor,
    min_scale: float,
    round_mode: str,
    dst_type: int,
    row_block_size: int,
    col_block_size: int,
    dst_type_max: float,
) -> None:
    quantized.check_input(OP, "x", x, 2, 3)
    form = format_of(dst_type)
    quantized.check_round_mode(OP, form._replace(round_modes=form.round_modes[:1]), round_mode)
    quantized.check_target(OP, dst_type_max)
    if not 0 <= min_scale < math.inf:
        raise RuntimeError(f"{OP}: min_scale is {min_scale}, but must be finite and at least 0")
    for name, size in (("row_block_size", row_block_size), ("col_block_size", col_block_size)):
        if size < 1:
            raise RuntimeError(f"{OP}: {name} is {size}, but must be at least 1")
