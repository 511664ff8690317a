"""Quantising with scales that are taken from the data. A value is its code's value times its scale.

Each function gives uint8 codes of the shape of ``x``, and scales. No gradient flows. A run of zeros
has codes of 0 and the least scale; one with NaN or infinity has a scale that makes all of it NaN.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import formats
from ..formats import MX_BLOCK, MX_PAIR, Format
from ..meta.common import count_blocks, known
from . import codes

E8M0_NAN = 255


def by_row(
    x: Tensor,
    form: Format,
    architecture: str = "950",
    *,
    target: float | None = None,
    dims: Sequence[int] = (-1,),
    round_mode: str | None = None,
) -> tuple[Tensor, Tensor]:
    """DynamicQuant, by that architecture's formula. The scales keep ``dims``, with length 1.

    ``target`` is what each run's largest magnitude becomes; by default, the format's largest.
    """
    x, target = x.detach(), target or form.largest
    amax = amax_over(x, dims)
    scale = amax * (1 / target)
    if architecture not in ("910B", "310P", "910"):
        return codes.encode(x.float() / scale, form, round_mode), scale
    factor = torch.full_like(amax, target) / amax  # `target / amax` would round twice
    if architecture == "910B":
        return codes.encode(x.float() * factor, form), scale
    return codes.encode((x.half() * factor.half()).float(), form, "round"), scale


def by_block(
    x: Tensor,
    form: Format,
    rows: int,
    columns: int,
    architecture: str = "950",
    *,
    target: float | None = None,
    min_scale: float = 0.0,
    round_mode: str | None = None,
) -> tuple[Tensor, Tensor]:
    """DynamicBlockQuant over the last two dims, where the scales have an entry for each block.

    As on the card, ``min_scale`` is a floor for the reciprocal of a finite scale.
    """
    blocks = in_blocks(in_blocks(x.detach(), -1, columns), -3, rows)
    amax, target = amax_over(blocks, (-3, -1)), target or form.largest
    scale = amax * (1 / target) if architecture == "910B" else amax / torch.full_like(amax, target)
    if min_scale:
        ceiling = torch.full_like(scale, min_scale).reciprocal()
        scale = torch.where(scale.isfinite(), scale.minimum(ceiling), scale)
    if architecture == "910B":
        scaled = blocks.float() * (amax.reciprocal() * target).clamp(min=min_scale)
    else:
        scaled = blocks.float() / scale
    scaled = from_blocks(from_blocks(scaled, -3, x.shape[-2]), -1, x.shape[-1])
    return codes.encode(scaled, form, round_mode), scale.squeeze(-1).squeeze(-2)


def by_mx_block(
    x: Tensor,
    form: Format,
    axis: int = -1,
    block: int = MX_BLOCK,
    *,
    round_mode: str | None = None,
    scale_alg: int = 0,
    least_amax: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """DynamicMxQuant. The scales are E8M0 codes, with an entry along ``axis`` for each block."""
    axis = axis % x.dim() - x.dim()
    blocks = in_blocks(x.detach(), axis, block)
    scale = mx_scales(amax_over(blocks, (axis,)), form, scale_alg, least_amax)
    scaled = from_blocks(blocks.float() / codes.decode(scale, formats.E8M0), axis, x.shape[axis])
    return codes.encode(scaled, form, round_mode), scale.squeeze(axis)


def mx_scales(amax: Tensor, form: Format, scale_alg: int, least_amax: float = 0.0) -> Tensor:
    """The E8M0 code of the scale for each float32 ``amax``.

    With ``scale_alg`` 0, ``amax`` lands in the format's last binade, where it may saturate. With 1
    the scale is the least with which it does not.
    """
    exponent = codes.biased_exponent(amax)
    if scale_alg == 0:
        scale = (exponent - math.floor(math.log2(form.largest))).clamp(min=0)
    else:
        exact = amax.clamp(min=least_amax) * (1 / form.largest)
        scale = codes.biased_exponent(exact)
        scale = (scale + (exact > codes.decode(scale, formats.E8M0))).masked_fill(amax == 0, 0)
    return scale.masked_fill(exponent == E8M0_NAN, E8M0_NAN).to(torch.uint8)


def group_of_rows(ends: Tensor, rows: int) -> Tensor:
    """Each row's group, from the groups' end rows. Any rows left over join the last group."""
    row = torch.arange(rows, device=ends.device)
    return torch.bucketize(row, ends[:-1].long().contiguous(), right=True)


def mx_block_of_rows(ends: Tensor, rows: int) -> Tensor:
    """Blocks begin anew with each group, whose scales begin at pair ``start // 64 + group``."""
    group = group_of_rows(ends, rows)
    start = torch.constant_pad_nd(ends, [1, 0]).index_select(0, group)
    inside = (torch.arange(rows, device=ends.device) - start) // MX_BLOCK
    block = 2 * (start // MX_PAIR + group) + inside
    # A compiled graph may check `ends` only later.
    return block.clamp(0, 2 * (rows // MX_PAIR + ends.shape[0]) - 1)


def pair_scales(scales: Tensor, axis: int = -1) -> Tensor:
    """The card's layout of E8M0 scales: neighbours along ``axis`` share a new last dim of 2."""
    axis = axis % scales.dim() - scales.dim()
    return in_blocks(scales, axis, 2).movedim(axis, -1)


def unpair_scales(pairs: Tensor, axis: int = -1) -> Tensor:
    """Undoes ``pair_scales`` with the same ``axis``, but keeps the 0 that ends an odd count."""
    axis %= pairs.dim() - 1
    return pairs.movedim(-1, axis + 1).flatten(axis, axis + 1)


def spread(scales: Tensor, axis: int, block: int, length: int) -> Tensor:
    """Each block's scale for each of its elements, of which there are ``length`` along ``axis``."""
    return _shortened(scales.repeat_interleave(block, axis), axis, block, length)


def in_blocks(x: Tensor, axis: int, block: int) -> Tensor:
    """Splits a negative ``axis``, which is then that of a block's elements. Zeros fill the last."""
    count = count_blocks(x.shape[axis], block)
    missing = count * block - x.shape[axis]
    if not known(missing == 0):
        x = torch.constant_pad_nd(x, [0, 0] * (-axis - 1) + [0, missing])
    return torch.unflatten(x, axis, (count, block))


def from_blocks(blocks: Tensor, axis: int, length: int) -> Tensor:
    """Undoes ``in_blocks`` with the same ``axis``."""
    return _shortened(blocks.flatten(axis - 1, axis), axis, blocks.shape[axis], length)


def _shortened(x: Tensor, axis: int, block: int, length: int) -> Tensor:
    """``x.narrow(axis, 0, length)``, for an ``x`` of whole blocks."""
    if known(x.shape[axis] == length):
        return x
    # On the CPU, Inductor (2.13) splits a loop that indexes with `i // block`, and drops what is
    # left over. This gives a short last block a loop of its own.
    whole = length // block * block
    return torch.cat([x.narrow(axis, 0, whole), x.narrow(axis, whole, length - whole)], axis)


def amax_over(x: Tensor, dims: Sequence[int]) -> Tensor:
    """The largest magnitudes, in float32. They keep ``dims``, with length 1."""
    reduce = torch.sum if known(x.numel() == 0) else torch.amax  # `amax` refuses an empty dim
    return reduce(x.abs(), [*dims], keepdim=True).float()
