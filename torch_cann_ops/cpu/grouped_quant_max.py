import torch
from torch import Tensor

from ..meta.grouped_quant_max import OP, check
from ..meta.groups import read_ends
from . import native
from .memo import by_layout
from .results import Result, allocate, contiguous


@by_layout
def _plan(
    x: Tensor,
    scale: Tensor,
    group_list: Tensor,
    round_mode: str | None,
    dst_type: int,
    group_list_type: int,
) -> tuple[native.Layout, native.Layout, int, bool, tuple[Result, Result], int]:
    form, round_mode = check(x, scale, group_list, round_mode, dst_type, group_list_type)
    return (
        native.describe(OP, "x", x),
        native.describe(OP, "scale", scale),
        x.shape[0],
        round_mode == "hybrid",
        (contiguous(x.shape, form.dtype), contiguous(scale.shape, x.dtype)),
        native.CODES[form.dtype],
    )


def kernel(
    x: Tensor,
    scale: Tensor,
    group_list: Tensor,
    round_mode: str | None = None,
    dst_type: int = 35,
    *,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[Tensor, Tensor]:
    x_layout, scale_layout, rows, hybrid, results, code = _plan(
        x, scale, group_list, round_mode, dst_type, group_list_type
    )
    ends = read_ends(OP, group_list, rows, group_list_type, padded)
    y, amax = allocate(OP, results[0]), allocate(OP, results[1])
    native.kernels.grouped_quant_max(
        (x.data_ptr(), *x_layout),
        (scale.data_ptr(), *scale_layout),
        ends,
        hybrid,
        y.data_ptr(),
        code,
        amax.data_ptr(),
        torch.get_num_threads(),
    )
    return y, amax
