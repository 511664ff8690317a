import torch
from torch import Tensor

from ..meta.grouped_quant_max import OP, check
from ..meta.groups import read_ends
from . import native
from .results import allocate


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
    form, round_mode = check(x, scale, group_list, round_mode, dst_type, group_list_type)
    operands = native.describe(OP, "x", x), native.describe(OP, "scale", scale)
    ends = read_ends(OP, group_list, x.shape[0], group_list_type, padded)
    y, amax = allocate(OP, x.shape, form.dtype), allocate(OP, scale.shape, x.dtype)
    native.kernels.grouped_quant_max(
        *operands,
        ends,
        round_mode == "hybrid",
        y.data_ptr(),
        native.CODES[form.dtype],
        amax.data_ptr(),
        torch.get_num_threads(),
    )
    return y, amax
