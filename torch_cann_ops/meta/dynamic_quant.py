from torch import Tensor

from .. import formats
from ..formats import Format
from . import quantized
from .common import check_choice

OP = "dynamic_quant"


def format_of(dst_type: object) -> Format:
    choices = (formats.INT8, formats.INT4, *formats.FLOAT8)
    if dst_type is None:
        return formats.INT8
    return quantized.check_format(OP, "dst_type", dst_type, choices)


def check(
    input: Tensor,
    smooth_scales: Tensor | None,
    group_index: Tensor | None,
    dst_type: int | None,
    quant_mode: str,
    dst_type_max: float,
) -> None:
    quantized.check_input(OP, "input", input, 2)
    quantized.check_packing(OP, "input", input.shape[-1], format_of(dst_type))
    quantized.check_target(OP, dst_type_max)
    check_choice(OP, "quant_mode", quant_mode, ("pertoken", "pertensor", "perchannel"))
    shape = [input.shape[-2 if quant_mode == "perchannel" else -1]]
    if group_index is not None:
        if smooth_scales is None or quant_mode != "pertoken":
            raise RuntimeError(
                f"{OP}: group_index is a tensor, but must be None unless smooth_scales is given "
                "and quant_mode is 'pertoken'"
            )
        quantized.check_group_index(OP, group_index, input)
        shape.insert(0, group_index.shape[0])
    if smooth_scales is not None:
        quantized.check_operand(OP, "smooth_scales", smooth_scales, input, [shape])
