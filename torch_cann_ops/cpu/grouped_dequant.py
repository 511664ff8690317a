import torch
from torch import Tensor

from ..meta.grouped_dequant import OP, check
from ..meta.groups import read_ends
from . import native
from .memo import by_layout
from .results import Result, allocate, contiguous


@by_layout
def _plan(
    y: Tensor,
    scale: Tensor,
    group_list: Tensor,
    out_dtype: torch.dtype | None,
    group_list_type: int,
) -> tuple[native.Layout, native.Layout, int, Result, int]:
    _, dtype = check(y, scale, group_list, out_dtype, group_list_type)
    return (
        native.describe(OP, "y", y),
        native.describe(OP, "scale", scale),
        y.shape[0],
        contiguous(y.shape, dtype),
        native.CODES[dtype],
    )


def kernel(
    y: Tensor,
    scale: Tensor,
    group_list: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    group_list_type: int = 0,
    padded: bool = False,
) -> Tensor:
    y_layout, scale_layout, rows, result, code = _plan(
        y, scale, group_list, out_dtype, group_list_type
    )
    ends = read_ends(OP, group_list, rows, group_list_type, padded)
    out = allocate(OP, result)
    native.kernels.grouped_dequant(
        (y.data_ptr(), *y_layout),
        (scale.data_ptr(), *scale_layout),
        ends,
        out.data_ptr(),
        code,
        torch.get_num_threads(),
    )
    return out
