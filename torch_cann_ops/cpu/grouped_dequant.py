import torch
from torch import Tensor

from ..meta.grouped_dequant import OP, check
from ..meta.groups import read_ends
from . import native
from .results import allocate


def kernel(
    y: Tensor,
    scale: Tensor,
    group_list: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    group_list_type: int = 0,
    padded: bool = False,
) -> Tensor:
    _, dtype = check(y, scale, group_list, out_dtype, group_list_type)
    operands = native.describe(OP, "y", y), native.describe(OP, "scale", scale)
    ends = read_ends(OP, group_list, y.shape[0], group_list_type, padded)
    out = allocate(OP, y.shape, dtype)
    native.kernels.grouped_dequant(
        *operands, ends, out.data_ptr(), native.CODES[dtype], torch.get_num_threads()
    )
    return out
