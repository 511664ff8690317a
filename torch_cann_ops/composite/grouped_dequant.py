import torch
from torch import Tensor

from ..meta import grouped_dequant as meta
from ..meta.common import allocate
from . import codecs, groups


def dequantize_block(
    codes: Tensor, table: Tensor, scale: Tensor, ends: Tensor, first_row: int
) -> Tensor:
    """The float32 values of a 2-d block of uint8 codes."""
    row_scale = groups.scale_of_rows(scale, groups.group_of_rows(ends, first_row, codes.shape[0]))
    values = table.index_select(0, codes.int().reshape(-1)).view(codes.shape)
    return torch.where(row_scale == 0, torch.zeros_like(row_scale), values / row_scale)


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
    return dequantize(y, codecs.decoding_table(form, y.device), scale, ends, dtype)


def dequantize(y: Tensor, table: Tensor, scale: Tensor, ends: Tensor, dtype: torch.dtype) -> Tensor:
    """The op's result, block by block, for checked arguments."""
    out = allocate(meta.OP, y, y.shape, dtype)
    for first_row, source, target in groups.blocks(y.view(torch.uint8), out, scale.shape[0]):
        target.copy_(dequantize_block(source, table, scale, ends, first_row))
    return out
