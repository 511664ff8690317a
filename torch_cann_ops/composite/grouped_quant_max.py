import torch
from torch import Tensor

from .. import formats
from ..meta import grouped_quant_max as meta
from . import codecs, groups


def quantize_block(
    x: Tensor,
    scale: Tensor,
    ends: Tensor,
    first_row: int,
    form: formats.Format,
    round_mode: str,
    table: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The uint8 codes of a non-empty 2-d block, and the float32 bits of each group's amax in it."""
    group = groups.group_of_rows(ends, first_row, x.shape[0])
    x = x.float()
    value = x * groups.scale_of_rows(scale, group)
    codes = (
        codecs.encode(value, form, round_mode) if table is None else codecs.look_up(value, table)
    )
    row_max = codecs.absolute_bits(x).amax(1, keepdim=True)
    member = group[:, None] == torch.arange(scale.shape[0], dtype=torch.int32, device=x.device)
    return codes, (row_max * member).amax(0)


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
    form, round_mode = meta.check(x, scale, group_list, round_mode, dst_type, group_list_type)
    ends = groups.checked_ends(meta.OP, x, group_list, group_list_type, padded)
    return quantize(x, scale, ends, form, round_mode)


def quantize(
    x: Tensor,
    scale: Tensor,
    ends: Tensor,
    form: formats.Format,
    round_mode: str,
    table: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The op's results for checked arguments, by an ``encoding_table`` if there is one."""
    y, amax = meta.allocate_results(x, scale, form)
    largest = None
    for first_row, source, target in groups.blocks(x, y.view(torch.uint8), scale.shape[0]):
        codes, block_max = quantize_block(source, scale, ends, first_row, form, round_mode, table)
        target.copy_(codes)
        largest = block_max if largest is None else torch.maximum(largest, block_max)
    return y, amax.zero_() if largest is None else amax.copy_(largest.view(torch.float32))
