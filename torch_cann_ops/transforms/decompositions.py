"""The ops in ATen alone, for exported models and for graph compilers."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import composite, meta
from .._torch_private import assert_in_graph
from ..composite import codecs
from ..composite.copying import contiguous_copy
from ..composite.div import as_broadcast
from ..composite.groups import as_matrix, group_of_rows, scale_of_rows
from ..meta.common import contiguous_strides, known, require, wrap_dim
from . import tiles, traceable


def decomposition_table() -> dict[Any, Callable[..., Any]]:
    """A new table that lowers every op of this package to ATen, and leaves other ops alone.

    A program lowered with it runs where this package is not installed. The values of split sizes
    and of a CPU ``group_list`` are still checked, by assertions in the graph.

    Example:
        >>> class Model(torch.nn.Module):
        ...     def forward(self, x):
        ...         return torch.ops.cann.argmin(x, 1)
        >>> program = torch.export.export(Model(), (torch.ones(2, 3),))
        >>> "cann.argmin" in program.run_decompositions(decomposition_table()).graph_module.code
        False
    """
    cann = torch.ops.cann
    return {
        cann.argmin.default: composite.argmin.kernel,
        cann.broadcast_to.default: composite.broadcast_to.kernel,
        cann.split_v.default: composite.split_v.kernel,
        cann.split_v_dynamic.default: _split_v_dynamic,
        cann.split_v_dynamic_dim.default: _split_v_dynamic_dim,
        cann.div.default: _div,
        cann.grouped_quant_max.default: _grouped_quant_max,
        cann.grouped_dequant.default: _grouped_dequant,
        tiles.sum_tiles: _sum_tiles,
    }


def _read_sizes(sizes: Tensor) -> list[int]:
    values: list[int] = sizes.tolist()
    for value in values:
        require(value >= 0, lambda: "split_v: a size is negative")
    return values


def _split_v_dynamic(x: Tensor, size_splits: Tensor, dim: int = 0) -> list[Tensor]:
    meta.split_v.check_dynamic(x, size_splits, dim)
    dim = wrap_dim("split_v", dim, x.dim())
    sizes = traceable.resolve_sizes(size_splits, x.shape[dim])
    return [contiguous_copy(piece) for piece in x.split_with_sizes(_read_sizes(sizes), dim)]


def _split_v_dynamic_dim(x: Tensor, size_splits: Tensor, dim: Tensor) -> list[Tensor]:
    """Each piece is a box, which spans all of ``x`` in every dim but one."""
    meta.split_v.check_dynamic(x, size_splits, dim)
    axis = traceable.split_axis(dim.to(size_splits.device), x.dim())
    assert_in_graph(axis.any(), f"split_v: dim must be in [{-x.dim()}, {x.dim() - 1}]")
    lengths = traceable.lengths_of(x.shape, axis.device)
    sizes = traceable.resolve_sizes(size_splits, (lengths * axis).sum())[:, None]
    corners = ((sizes.cumsum(0) - sizes) * axis).to(x.device)
    strides = traceable.lengths_of(contiguous_strides(x.shape), x.device)
    flat, pieces = x.reshape(-1), []
    for corner, box in zip(corners, torch.where(axis, sizes, lengths), strict=True):
        shape, index = _read_sizes(box), (corner * strides).sum()
        for length, stride in zip(shape, strides, strict=True):
            index = index[..., None] + torch.arange(length, device=x.device) * stride
        pieces.append(flat[index])
    return pieces


def _div(x: Tensor, divisor: Tensor, *, out_dtype: torch.dtype | None = None) -> Tensor:
    from torch.fx.experimental.symbolic_shapes import statically_known_true  # imports sympy

    meta.div.check(x, divisor, out_dtype)
    # The composite form reshapes a tiled dim, which would tie the program to the example's sizes.
    for dim in range(-divisor.dim(), 0):
        length, period = x.shape[dim], divisor.shape[dim]
        is_static = isinstance(length, int) and isinstance(period, int)
        if not (is_static or statically_known_true((period == 1) | (period == length))):
            modulus = traceable.lengths_of([period], x.device)  # ONNX takes no symbolic scalar
            divisor = divisor.index_select(dim, torch.arange(length, device=x.device) % modulus)
    return composite.div.kernel(x, divisor, out_dtype=out_dtype)


def _grouped_quant_max(
    x: Tensor,
    scale: Tensor,
    group_list: Tensor,
    round_mode: str | None = None,
    dst_type: int = 35,
    *,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[Tensor, Tensor]:
    rule = meta.grouped_quant_max
    form, round_mode = rule.check(x, scale, group_list, round_mode, dst_type, group_list_type)
    ends = traceable.group_ends(rule.OP, group_list, x.shape[0], group_list_type, padded)
    if known(x.numel() == 0):
        return x.new_empty(x.shape, dtype=form.dtype), x.new_zeros(scale.shape)
    codes, amax = composite.grouped_quant_max.quantize_block(
        as_matrix(x), scale, ends.to(x.device), 0, form, round_mode
    )
    return codes.contiguous().view(x.shape).view(form.dtype), amax.view(torch.float32).to(x.dtype)


def _grouped_dequant(
    y: Tensor,
    scale: Tensor,
    group_list: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    group_list_type: int = 0,
    padded: bool = False,
) -> Tensor:
    rule = meta.grouped_dequant
    form, dtype = rule.check(y, scale, group_list, out_dtype, group_list_type)
    ends = traceable.group_ends(rule.OP, group_list, y.shape[0], group_list_type, padded)
    codes = as_matrix(y.view(torch.uint8))
    decoded = codecs.decoding_table(form, y.device).index_select(0, codes.int().reshape(-1))
    # The composite form divides the whole table, whose NaN would reach the gradient of scale.
    divisor = scale_of_rows(scale, group_of_rows(ends.to(y.device), 0, y.shape[0]))
    dropped = divisor == 0
    values = (decoded.view(codes.shape) / divisor.masked_fill(dropped, 1)).masked_fill(dropped, 0)
    return values.to(dtype).contiguous().view(y.shape)


def _sum_tiles(x: Tensor, tile: Sequence[int], *, across_ranks: bool = False) -> Tensor:
    x_shape, tile_shape = as_broadcast(x.shape, tile)
    terms = x.to(tiles.sum_dtype(x.dtype)).reshape(x_shape)
    return contiguous_copy(terms.sum_to_size(tile_shape).reshape(tile))
