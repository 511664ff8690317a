"""The chips' limits that the quantised products share."""

import torch
from torch import Tensor

from ..formats import INT8, Format
from ..meta.products import is_transposed
from ..routing.chips import Chip

#: The dtypes that hold a 950's own formats. The last is new in torch 2.8.
BYTES_ON_950 = "uint8 float8_e4m3fn float8_e5m2" + " float4_e2m1fn_x2" * hasattr(
    torch, "float4_e2m1fn_x2"
)


LONG_ROWS = "takes at most 65535 elements along the innermost dim"


def format_limits(chip: Chip, *forms: Format | None) -> dict[str, bool]:
    is_new = any(form not in (None, INT8) for form in forms)
    return {
        "has no FP8, HiFloat8, FP4 or MX, which need a 950": is_new and chip.architecture != "950"
    }


def has_long_rows(*operands: Tensor) -> bool:
    """Whether the dim that is innermost in memory has over 65535 elements in any of them."""
    return any(x.shape[-2 if is_transposed(x) else -1] > 65535 for x in operands)


def transposed_differently(operand: Tensor, scale: Tensor) -> bool:
    """Of the scales of blocks. With a dim of length 1, either layout will do."""
    dim = -3 if scale.itemsize == 1 else -2
    lengths = (*operand.shape[-2:], scale.shape[dim], scale.shape[dim + 1])
    return min(lengths) > 1 and is_transposed(operand) != is_transposed(scale, dim)
