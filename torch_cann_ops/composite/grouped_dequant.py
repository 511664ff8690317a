from collections.abc import Callable

import torch
from torch import Tensor

from ..meta import grouped_dequant as meta
from ..meta.common import allocate
from . import codecs, groups


def quotient_table(
    table: Tensor, scale: Tensor, divide: Callable[[Tensor, Tensor], Tensor] = torch.div
) -> Tensor:
    """The result for each of the 256 codes in each group, and then in the padding."""
    scale = groups.with_padding(scale)[:, None]
    return divide(table, scale).masked_fill_(scale == 0, 0).reshape(-1)


def look_up_block(codes: Tensor, quotients: Tensor, ends: Tensor, first_row: int) -> Tensor:
    """The float32 results for a 2-d block of uint8 codes."""
    index = codes + groups.group_of_rows(ends, first_row, codes.shape[0])[:, None] * 256
    return quotients.index_select(0, index.reshape(-1)).view(codes.shape)


def kernel(
    y: Tensor,
    scale: Tensor,
    group_list: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    group_list_type: int = 0,
    padded: bool = False,
) -> Tensor:
    form, dtype = meta.check(y, scale, group_list, out_dtype, group_list_type)
    ends = groups.checked_ends(meta.OP, y, group_list, group_list_type, padded)
    return dequantize(y, quotient_table(codecs.decoding_table(form, y.device), scale), ends, dtype)


def dequantize(y: Tensor, quotients: Tensor, ends: Tensor, dtype: torch.dtype) -> Tensor:
    """The op's result, block by block, for checked arguments."""
    out = allocate(meta.OP, y, y.shape, dtype)
    for first_row, source, target in groups.blocks(y.view(torch.uint8), out, ends.shape[0]):
        target.copy_(look_up_block(source, quotients, ends, first_row))
    return out
