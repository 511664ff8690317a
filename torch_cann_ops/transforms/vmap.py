"""``torch.vmap`` rules. Each folds the batch into one call of its op.

A rule first checks one example, so that an error quotes the shapes and dims that the caller sees.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import meta
from .._torch_private import Op, hide_from_dynamo, is_traced
from ..library import LIBRARY
from ..meta.common import known, require, wrap_dim
from . import tiles, traceable

cann = torch.ops.cann
InDims = Sequence[Any]


def _example(tensor: Tensor, batch_dim: int | None) -> Tensor:
    """A tensor with the shape and dtype of one example, of which the batch may have none."""
    if batch_dim is None:
        return tensor
    return tensor.new_empty(()).expand(tensor.movedim(batch_dim, 0).shape[1:])


def _batch_first(info: Any, tensor: Tensor, batch_dim: int | None) -> Tensor:
    if batch_dim is None:
        return tensor.expand(info.batch_size, *tensor.shape)
    return tensor.movedim(batch_dim, 0)


def _aligned(batch: Tensor, rank: int) -> Tensor:
    """The batch with each example given leading dims of length 1, up to ``rank`` dims."""
    return batch.view(batch.shape[0], *tiles.aligned(batch.shape[1:], rank))


def _argmin(
    info: Any,
    in_dims: InDims,
    x: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out_dtype: torch.dtype | None = None,
) -> tuple[Tensor, int]:
    shape, dtype, dim = meta.argmin.check(_example(x, in_dims[0]), dim, keepdim, out_dtype)
    x = x.movedim(in_dims[0], 0)
    if dim is None:
        x, dim = x.reshape(info.batch_size, math.prod(x.shape[1:])), 0
    return cann.argmin.default(x, dim + 1, out_dtype=dtype).view(info.batch_size, *shape), 0


def _broadcast_to(
    info: Any, in_dims: InDims, x: Tensor, shape: Sequence[int]
) -> tuple[Tensor, int]:
    shape = meta.broadcast_to.check(_example(x, in_dims[0]), shape)
    x = _aligned(x.movedim(in_dims[0], 0), len(shape))
    return cann.broadcast_to.default(x, [info.batch_size, *shape]), 0


def _sum_tiles(
    info: Any, in_dims: InDims, x: Tensor, tile: Sequence[int], **options: bool
) -> tuple[Tensor, int]:
    x = x.movedim(in_dims[0], 0)
    sums = tiles.sum_tiles(x, [info.batch_size, *tiles.aligned(tile, x.dim() - 1)], **options)
    return sums.view(info.batch_size, *tile), 0


def _split_v(
    info: Any, in_dims: InDims, x: Tensor, size_splits: Sequence[int], dim: int = 0
) -> tuple[list[Tensor], int]:
    sizes, dim, _ = meta.split_v.check(_example(x, in_dims[0]), size_splits, dim)
    return cann.split_v.default(x.movedim(in_dims[0], 0), sizes, dim + 1), 0


def _split_v_dynamic(
    info: Any, in_dims: InDims, x: Tensor, size_splits: Tensor, dim: int | Tensor = 0
) -> tuple[list[Tensor], int]:
    for name, batch_dim in zip(("size_splits", "dim"), in_dims[1:], strict=False):
        if batch_dim is not None:
            raise RuntimeError(
                f"split_v: {name} is batched by vmap, but must be the same for every example, "
                "since a batch of pieces has one shape"
            )
    example = _example(x, in_dims[0])
    if not is_traced(size_splits):
        return _split_v(info, in_dims, x, *meta.split_v.read(example, size_splits, dim))
    meta.split_v.check_dynamic(example, size_splits, dim)
    x, rank = x.movedim(in_dims[0], 0), example.dim()
    if not isinstance(dim, Tensor):
        return cann.split_v_dynamic.default(x, size_splits, wrap_dim("split_v", dim, rank) + 1), 0
    # A dim that is out of range stays so, and never names the batch.
    shifted = torch.where(dim == -rank - 1, dim - 1, dim + (dim >= 0))
    pieces = cann.split_v_dynamic_dim.default(x, size_splits, shifted)
    for piece in pieces:
        require(piece.shape[0] == info.batch_size, lambda: "split_v: dim names the batch")
    return pieces, 0


def _div(
    info: Any, in_dims: InDims, x: Tensor, divisor: Tensor, *, out_dtype: torch.dtype | None = None
) -> tuple[Tensor, int]:
    meta.div.check(_example(x, in_dims[0]), _example(divisor, in_dims[1]), out_dtype)
    x = _batch_first(info, x, in_dims[0])
    if in_dims[1] is not None:
        divisor = _aligned(divisor.movedim(in_dims[1], 0), x.dim() - 1)
    return cann.div.default(x, divisor, out_dtype=out_dtype), 0


def _merge_groups(
    op: str,
    info: Any,
    in_dims: InDims,
    operands: tuple[Tensor, Tensor, Tensor],
    group_list_type: int,
    padded: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The operands of one call on all examples' rows. Each one's padding is a group of scale 0."""
    data, scale, group_list = (
        _batch_first(info, *pair) for pair in zip(operands, in_dims, strict=False)
    )
    batch, rows = data.shape[:2]
    ends = traceable.group_ends(op, group_list, rows, group_list_type, padded)
    ends = torch.cat([ends, ends.new_full((batch, 1), rows)], 1)
    ends = ends + rows * torch.arange(batch, device=ends.device)[:, None]
    scale = torch.cat([scale, scale.new_zeros(batch, 1)], 1)
    if known(batch == 0):  # a call has at least one group
        scale, ends = scale.new_zeros(1), ends.new_zeros(1)
    if not data.is_contiguous():
        data = cann.broadcast_to.default(data, data.shape)  # copies float8 on every device
    return data.flatten(0, 1), scale.flatten(), ends.flatten()


def _grouped_quant_max(
    info: Any,
    in_dims: InDims,
    x: Tensor,
    scale: Tensor,
    group_list: Tensor,
    round_mode: str | None = None,
    dst_type: int = 35,
    *,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[tuple[Tensor, Tensor], int]:
    operands, rule = (x, scale, group_list), meta.grouped_quant_max
    x, scale, group_list = map(_example, operands, in_dims)
    rule.check(x, scale, group_list, round_mode, dst_type, group_list_type)
    merged = _merge_groups(rule.OP, info, in_dims, operands, group_list_type, padded)
    y, amax = cann.grouped_quant_max.default(*merged, round_mode, dst_type)
    batch, slots = info.batch_size, scale.shape[0] + 1
    amax = amax[: batch * slots].view(batch, slots)[:, :-1].contiguous()
    return (y.view(batch, *x.shape), amax), 0


def _grouped_dequant(
    info: Any,
    in_dims: InDims,
    y: Tensor,
    scale: Tensor,
    group_list: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[Tensor, int]:
    operands, rule = (y, scale, group_list), meta.grouped_dequant
    y, scale, group_list = map(_example, operands, in_dims)
    rule.check(y, scale, group_list, out_dtype, group_list_type)
    merged = _merge_groups(rule.OP, info, in_dims, operands, group_list_type, padded)
    values = cann.grouped_dequant.default(*merged, out_dtype=out_dtype)
    return values.view(info.batch_size, *y.shape), 0


def _register(op: Op, rule: Callable[..., Any], library: torch.library.Library = LIBRARY) -> None:
    torch.library.register_vmap(op, hide_from_dynamo(rule), lib=library)


_register(cann.argmin.default, _argmin)
_register(cann.broadcast_to.default, _broadcast_to)
_register(cann.split_v.default, _split_v)
_register(cann.split_v_dynamic.default, _split_v_dynamic)
_register(cann.split_v_dynamic_dim.default, _split_v_dynamic)
_register(cann.div.default, _div)
_register(cann.grouped_quant_max.default, _grouped_quant_max)
_register(cann.grouped_dequant.default, _grouped_dequant)
_register(tiles.sum_tiles, _sum_tiles, tiles.LIBRARY)
