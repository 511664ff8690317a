"""The arithmetic that the matrix products share: dequantise, multiply, and scale the sums."""

import functools
from collections.abc import Iterator

import torch
from torch import Tensor

from .. import formats
from ..meta.products import PACKED_SCALE_DTYPES, Block, Encoding
from .codes import decode, unpack
from .quantizers import from_blocks, in_blocks, unpair_scales

#: float32 holds any sum of this many products of int8, which is at most 2^24.
_EXACT_DEPTH = 1024
#: The bits of a float32 that a packed scale keeps.
_PACKED_SCALE_BITS = 0xFFFFE000
_PACKED_OFFSET_SHIFT = 37


def accumulator(dtype: torch.dtype) -> torch.dtype:
    """The dtype in which products of such operands are added up."""
    return {torch.int8: torch.int32, torch.float64: torch.float64}.get(dtype, torch.float32)


def multiply(x: Tensor, weight: Tensor) -> Tensor:
    """``x @ weight``, in the accumulator's dtype. For int8 it is exact."""
    if x.dtype != torch.int8:
        wide = accumulator(torch.promote_types(x.dtype, weight.dtype))
        return x.to(wide) @ weight.to(wide)
    # PyTorch's integer products are many times slower on most CPUs.
    parts = zip(x.split(_EXACT_DEPTH, -1), weight.split(_EXACT_DEPTH, -2), strict=True)
    sums: Iterator[Tensor] = ((a.float() @ b.float()).int() for a, b in parts)
    return functools.reduce(torch.add, sums)


def as_plain(tensor: Tensor) -> Tensor:
    """Codes and packed scales in a dtype that every op takes."""
    if tensor.itemsize == 1:
        return tensor.view(torch.uint8)
    return tensor.view(torch.int64) if tensor.dtype == torch.uint64 else tensor


def block_scales(scale: Tensor, depth_dim: int, *, paired: bool = True) -> Tensor:
    """Floats, one for each block. ``depth_dim`` is that of K in the matrix, -1 or -2."""
    if scale.itemsize != 1:
        return scale
    codes = as_plain(scale)
    return decode(unpair_scales(codes, depth_dim) if paired else codes, formats.E8M0)


def dequantized(
    stored: Tensor, encoding: Encoding, scale: Tensor | None = None, offset: Tensor | None = None
) -> Tensor:
    """An operand for ``multiply``: ``(value + offset) * scale``, with a scale for each block."""
    form, block = encoding.form, encoding.block
    if form is None:
        return stored
    if form == formats.INT8 and block is None:
        return stored.view(torch.int8)
    if encoding.transposed:  # follow the memory, as packed codes do
        scale, offset = (None if t is None else t.mT for t in (scale, offset))
        return dequantized(
            stored.mT, Encoding(form, False, block and block[::-1]), scale, offset
        ).mT
    values = decode(unpack(stored, form), form)
    return values if block is None or scale is None else _scaled(values, block, scale, offset)


def _scaled(values: Tensor, block: Block, scale: Tensor, offset: Tensor | None) -> Tensor:
    blocks = in_blocks(in_blocks(values, -1, block[1]), -3, block[0])

    def for_each_block(tensor: Tensor) -> Tensor:
        return tensor.contiguous()[..., : blocks.shape[-4], None, : blocks.shape[-2], None]

    if offset is not None:
        blocks = blocks + for_each_block(offset)
        # op-plugin's reference rounds this sum in float16.
        blocks = blocks.half() if offset.dtype == torch.float16 else blocks
    rows, columns = values.shape[-2:]
    return from_blocks(from_blocks(blocks * for_each_block(scale), -3, rows), -1, columns)


def pack_scale(scale: Tensor, offset: Tensor | None = None) -> Tensor:
    """The int64 form in which the Cube unit applies a scale: ``npu_trans_quant_param``."""
    packed = scale.detach().float().view(torch.int32).long() & _PACKED_SCALE_BITS | 1 << 46
    if offset is None:
        return packed
    return packed | (_to_9_bits(offset).long() & 0x1FF) << _PACKED_OFFSET_SHIFT


def _as_if_packed(scale: Tensor) -> Tensor:
    """What a float scale is worth once packed. The gradient passes straight through."""
    return _unpack_scale(pack_scale(scale)) + (scale - scale.detach()).nan_to_num(0)


def _unpack_scale(packed: Tensor) -> Tensor:
    return (packed & _PACKED_SCALE_BITS).int().view(torch.float32)


def _to_9_bits(values: Tensor) -> Tensor:
    return values.round().clamp(-256, 255)


def scale_sums(
    sums: Tensor,
    dtype: torch.dtype,
    bias: Tensor | None,
    scale: Tensor | None = None,
    token_scale: Tensor | None = None,
    offset: Tensor | None = None,
    *,
    is_packed: bool = False,
) -> Tensor:
    """What follows the product, all but the cast to ``dtype``. The tensors broadcast to ``sums``.

    ``is_packed`` says that a float ``scale`` reaches the card packed.
    """
    if scale is not None and scale.dtype in PACKED_SCALE_DTYPES:
        packed, is_packed = as_plain(scale), True
        scale = _unpack_scale(packed)
        if offset is None and dtype == torch.int8:
            offset = (packed >> _PACKED_OFFSET_SHIFT & 0x1FF ^ 0x100) - 0x100
    elif scale is not None and is_packed:
        scale = _as_if_packed(scale)
    # The Cube unit adds a bias of its accumulator's kind, and only then applies a packed scale.
    if bias is not None and (is_packed if sums.is_floating_point() else bias.dtype == torch.int32):
        sums, bias = sums + bias, None
    if dtype == torch.int32:
        return sums
    y = sums if sums.dtype == torch.float64 else sums.to(torch.promote_types(dtype, torch.float32))
    for factor in (scale, token_scale):
        y = y if factor is None else y * factor
    y = y if bias is None else y + bias
    if dtype != torch.int8:
        return y
    return (_to_9_bits(y) + (0 if offset is None else _to_9_bits(offset))).clamp(-128, 127)
