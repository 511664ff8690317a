"""``amax`` as it is recorded: the int32 bits of a float32 magnitude."""

import torch
from torch import Tensor

from .._torch_private import constant_for_dynamo
from ..composite.codecs import absolute_bits
from ..composite.groups import unchecked_ends
from ..meta.grouped_quant_max import OP
from ..npu import current_chip
from ..npu.groups import ends_on_device
from ..routing import tables

NONFINITE = 0x7F800000  # infinity, which here stands for NaN too

# The 950 reports a 16-bit infinity as the dtype's largest value. That value counts as non-finite on
# every device, so that all of them choose the same scales.
_NONFINITE_FROM = {torch.float32: NONFINITE, torch.bfloat16: 0x7F7F0000, torch.float16: 0x477FE000}


def to_bits(amax: Tensor, x: Tensor, group_list: Tensor, group_list_type: int) -> Tensor:
    """The record of an ``amax`` that ``grouped_quant_max`` found in ``x``."""
    limit = _NONFINITE_FROM[x.dtype]
    bits = absolute_bits(amax).clamp(max=limit)
    if limit == NONFINITE:
        return bits
    nonfinite = bits == limit
    if x.device.type == "npu" and x.numel() > 0 and _hides_nan():
        # The 950 reports a 16-bit NaN as 0. One row of the group gives that away without another
        # pass over x, and a group that really is all zeros is never accused.
        nonfinite |= (bits == 0) & _first_row_is_nonzero(x.detach(), group_list, group_list_type)
    return bits.masked_fill_(nonfinite, NONFINITE)


@constant_for_dynamo
def _hides_nan() -> bool:
    return current_chip().architecture in tables.SATURATES_16_BIT_AMAX


def _first_row_is_nonzero(x: Tensor, group_list: Tensor, group_list_type: int) -> Tensor:
    """For each group; false for an empty one."""
    if group_list.is_cpu and not torch.compiler.is_compiling():  # a graph cannot read the list
        ends = ends_on_device(OP, x, group_list, group_list_type, padded=True)
    else:
        ends = unchecked_ends(x, group_list, group_list_type)
    starts = torch.cat([ends.new_zeros(1), ends[:-1]])
    first_rows = x.index_select(0, starts.clamp(0, x.shape[0] - 1)).flatten(1)
    return (starts < ends) & (absolute_bits(first_rows).amax(1) != 0)
