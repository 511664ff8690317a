import torch
from torch import Tensor

from .. import formats
from . import groups
from .common import FLOAT_DTYPES, allocate, check_out_dtype

OP = "grouped_dequant"
DTYPES = tuple(formats.BY_DTYPE)


def check(
    y: Tensor,
    scale: Tensor,
    group_list: Tensor,
    out_dtype: torch.dtype | None,
    group_list_type: int,
) -> tuple[formats.Format, torch.dtype]:
    """The format of ``y``, and the result's dtype. Its shape is that of ``y``."""
    groups.check(OP, "y", y, DTYPES, scale, group_list, group_list_type)
    dtype = torch.float32 if out_dtype is None else out_dtype
    check_out_dtype(OP, dtype, FLOAT_DTYPES)
    return formats.BY_DTYPE[y.dtype], dtype


def rule(
    y: Tensor,
    scale: Tensor,
    group_list: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    group_list_type: int = 0,
    padded: bool = False,
) -> Tensor:
    _, dtype = check(y, scale, group_list, out_dtype, group_list_type)
    groups.check_values_on_meta(OP, y, group_list, group_list_type, padded)
    return allocate(OP, y, y.shape, dtype)
