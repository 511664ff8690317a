from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import composite, cpu, npu
from .._torch_private import assert_in_graph, is_traced
from ..composite.copying import contiguous_copy
from ..meta import split_v as meta
from ..meta.common import contiguous_strides, require, wrap_dim
from ..npu.aclnn import MAX_RANK
from ..registry import OpaqueOp, define
from ..routing import tables
from ..routing.chips import Chip
from ..routing.routes import Route
from ..samples import split_v as samples
from ..samples.calls import Call
from ..transforms import autograd, shards, vmap
from . import _traceable as traceable

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

cann = torch.ops.cann


def split_v(x: Tensor, size_splits: Sequence[int] | Tensor, dim: int | Tensor = 0) -> list[Tensor]:
    """Copies of consecutive pieces of ``x``. Unlike :func:`torch.split`, never views.

    Args:
        x: a tensor of any dtype, with at least one dim.
        size_splits: the pieces' lengths, which must total that of the dim. One may be -1, and takes
            what is left. A tensor selects :func:`split_v_dynamic`.
        dim: the dim to split. A tensor selects :func:`split_v_dynamic_dim`.

    Example:
        >>> split_v(torch.arange(5), [2, -1])
        [tensor([0, 1]), tensor([2, 3, 4])]
    """
    if not isinstance(size_splits, Tensor) and hasattr(size_splits, "tolist"):  # a NumPy array
        size_splits = size_splits.tolist()
    if isinstance(dim, Tensor):
        if isinstance(size_splits, Sequence):
            # An empty list would become a float tensor, and be refused for the wrong reason.
            dtype = None if size_splits else torch.int64
            size_splits = torch.tensor(size_splits, dtype=dtype, device="cpu")
        return split_v_dynamic_dim(x, size_splits, dim)
    if isinstance(size_splits, Tensor):
        return split_v_dynamic(x, size_splits, dim)
    pieces: list[Tensor] = torch.ops.cann.split_v.default(x, size_splits, dim)
    return pieces


def split_v_dynamic(x: Tensor, size_splits: Tensor, dim: int = 0) -> list[Tensor]:
    """:func:`split_v` with sizes that are known only at run time.

    ``size_splits`` is 1-d, int32 or int64, on the CPU or on the device of ``x``; reading it from a
    device waits for the stream. While tracing, each piece's ``dim`` has an unbacked size.
    """
    pieces: list[Tensor] = torch.ops.cann.split_v_dynamic.default(x, size_splits, dim)
    return pieces


def split_v_dynamic_dim(x: Tensor, size_splits: Tensor, dim: Tensor) -> list[Tensor]:
    """:func:`split_v_dynamic` with the dim, too, in a tensor, which has one element.

    While tracing, every dim of each piece has an unbacked size.
    """
    pieces: list[Tensor] = torch.ops.cann.split_v_dynamic_dim.default(x, size_splits, dim)
    return pieces


def _dynamic_route(chip: Chip, x: Tensor, size_splits: Tensor, dim: int | Tensor = 0) -> Route:
    route = npu.split_v.route(chip, x, *meta.read(x, size_splits, dim))
    on_device = any(isinstance(arg, Tensor) and not arg.is_cpu for arg in (size_splits, dim))
    return dataclasses.replace(route, waits=True) if on_device else route


class SplitV(autograd.Derivative):
    """All three forms. The pieces' shapes tell the sizes, so a device is not read again."""

    @staticmethod
    def save(
        ctx: Any, pieces: list[Tensor], x: Tensor, sizes: Any, dim: int | Tensor = 0
    ) -> tuple[Tensor, ...]:
        ctx.shape, ctx.piece_shapes = x.shape, [piece.shape for piece in pieces]
        if not isinstance(dim, Tensor):
            ctx.dim = dim % x.dim()
        elif is_traced(x):
            ctx.dim = None
            return sizes, dim
        else:
            ctx.dim = _dim_of_split(x.shape, ctx.piece_shapes)
        return ()

    @staticmethod
    def backward(ctx: Any, *given: Tensor | None) -> tuple[Tensor]:
        like = next(grad for grad in given if grad is not None)
        grads = [
            like.new_zeros(shape) if grad is None else grad
            for grad, shape in zip(given, ctx.piece_shapes, strict=True)
        ]
        if ctx.dim is None:
            return (traceable.join(grads, ctx.shape, *ctx.saved_tensors),)
        if len(ctx.shape) <= MAX_RANK:  # the limit of torch_npu's own ops
            return (torch.cat(grads, ctx.dim),)
        outer = math.prod(ctx.shape[: ctx.dim])
        rows = [grad.reshape(outer, math.prod(grad.shape[ctx.dim :])) for grad in grads]
        return (torch.cat(rows, 1).view(ctx.shape),)

    @staticmethod
    def jvp(ctx: Any, saved: list[Tensor], tangent: Tensor) -> Any:
        if ctx.dim is None:
            return cann.split_v_dynamic_dim.default(tangent, *saved)
        sizes = [shape[ctx.dim] for shape in ctx.piece_shapes]
        return cann.split_v.default(tangent, sizes, ctx.dim)


def _dim_of_split(shape: Sequence[int], piece_shapes: list[Sequence[int]]) -> int:
    """A dim along which the pieces join up to ``shape``."""
    totals = (sum(lengths) for lengths in zip(*piece_shapes, strict=True))
    return next(
        dim
        for dim, total in enumerate(totals)
        if total == shape[dim]
        and all([*piece[:dim], total, *piece[dim + 1 :]] == [*shape] for piece in piece_shapes)
    )


def _batched(
    info: Any, in_dims: vmap.InDims, x: Tensor, size_splits: Sequence[int], dim: int = 0
) -> tuple[list[Tensor], int]:
    sizes, dim, _ = meta.check(vmap.example(x, in_dims[0]), size_splits, dim)
    return cann.split_v.default(x.movedim(in_dims[0], 0), sizes, dim + 1), 0


def _batched_dynamic(
    info: Any, in_dims: vmap.InDims, x: Tensor, size_splits: Tensor, dim: int | Tensor = 0
) -> tuple[list[Tensor], int]:
    for name, batch_dim in zip(("size_splits", "dim"), in_dims[1:], strict=False):
        if batch_dim is not None:
            raise RuntimeError(
                f"split_v: {name} is batched by vmap, but must be the same for every example, "
                "since a batch of pieces has one shape"
            )
    example = vmap.example(x, in_dims[0])
    if not is_traced(size_splits):
        return _batched(info, in_dims, x, *npu.split_v.read(example, size_splits, dim))
    meta.check_dynamic(example, size_splits, dim)
    x, rank = x.movedim(in_dims[0], 0), example.dim()
    if not isinstance(dim, Tensor):
        return cann.split_v_dynamic.default(x, size_splits, wrap_dim("split_v", dim, rank) + 1), 0
    # A dim that is out of range stays so, and never names the batch.
    shifted = torch.where(dim == -rank - 1, dim - 1, dim + (dim >= 0))
    pieces = cann.split_v_dynamic_dim.default(x, size_splits, shifted)
    for piece in pieces:
        require(piece.shape[0] == info.batch_size, lambda: "split_v: dim names the batch")
    return pieces, 0


def _split_locally(x: DTensor, dim: int, split: Callable[[Tensor], list[Tensor]]) -> list[DTensor]:
    placements = shards.keep(x, lambda other: other != dim, partial=True)
    before, after = x.shape[:dim], x.shape[dim + 1 :]
    return [
        shards.wrap(piece, x.device_mesh, placements, [*before, piece.shape[dim], *after])
        for piece in split(shards.local_part(x, placements))
    ]


def _sharded(x: DTensor, size_splits: Sequence[int], dim: int = 0) -> list[DTensor]:
    sizes, dim, _ = meta.check(x, size_splits, dim)
    return _split_locally(x, dim, lambda local: cann.split_v.default(local, sizes, dim))


def _sharded_dynamic(x: DTensor, size_splits: Tensor, dim: int | Tensor = 0) -> list[DTensor]:
    size_splits, dim = shards.whole(size_splits), shards.whole(dim)
    if not is_traced(size_splits):
        return _sharded(x, *npu.split_v.read(x, size_splits, dim))
    meta.check_dynamic(x, size_splits, dim)
    if isinstance(dim, Tensor):
        raise NotImplementedError(
            "split_v: dim is a tensor, but must be an int to compile a split of a DTensor, since "
            "it decides the pieces' placements"
        )
    axis = wrap_dim("split_v", dim, x.dim())
    return _split_locally(
        x, axis, lambda local: cann.split_v_dynamic.default(local, size_splits, axis)
    )


def _read_sizes(sizes: Tensor) -> list[int]:
    values: list[int] = sizes.tolist()
    for value in values:
        require(value >= 0, lambda: "split_v: a size is negative")
    return values


def _decomposed_dynamic(x: Tensor, size_splits: Tensor, dim: int = 0) -> list[Tensor]:
    meta.check_dynamic(x, size_splits, dim)
    dim = wrap_dim("split_v", dim, x.dim())
    sizes = traceable.resolve_sizes(size_splits, x.shape[dim])
    return [contiguous_copy(piece) for piece in x.split_with_sizes(_read_sizes(sizes), dim)]


def _decomposed_dynamic_dim(x: Tensor, size_splits: Tensor, dim: Tensor) -> list[Tensor]:
    """Each piece is a box, which spans all of ``x`` in every dim but one."""
    meta.check_dynamic(x, size_splits, dim)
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


_STATIC = OpaqueOp(
    schema="cann::split_v(Tensor x, SymInt[] size_splits, int dim=0) -> Tensor[]",
    meta=meta.rule,
    cpu=cpu.split_v.kernel,
    npu=npu.split_v.kernel,
    converter=npu.split_v.converter,
    composite=composite.split_v.kernel,
    decomposition=composite.split_v.kernel,
    derivative=SplitV,
    vmap=_batched,
    sharding=_sharded,
    route=npu.split_v.route,
    cann_kernel=tables.SPLIT_V,
    replayable=True,
    copies_bits=True,
    typical_call=lambda x: Call(x, [1, 1]),
    samples=samples.samples,
    hard_cases=samples.hard_cases,
    reference=samples.reference,
)
_DYNAMIC = dataclasses.replace(
    _STATIC,
    schema="cann::split_v_dynamic(Tensor x, Tensor size_splits, int dim=0) -> Tensor[]",
    tags=(torch.Tag.dynamic_output_shape,),
    meta=meta.dynamic_rule,
    cpu=cpu.split_v.dynamic_kernel,
    npu=npu.split_v.dynamic_kernel,
    converter=None,
    composite=npu.split_v.dynamic_kernel,
    decomposition=_decomposed_dynamic,
    vmap=_batched_dynamic,
    sharding=_sharded_dynamic,
    index_args=("size_splits",),
    route=_dynamic_route,
    replayable=False,
    typical_call=lambda x: Call(x, torch.tensor([1, 1], device="cpu")),
    samples=functools.partial(samples.dynamic_samples, dim_in_tensor=False),
    hard_cases=tuple,
)
_DYNAMIC_DIM = dataclasses.replace(
    _DYNAMIC,
    schema="cann::split_v_dynamic_dim(Tensor x, Tensor size_splits, Tensor dim) -> Tensor[]",
    decomposition=_decomposed_dynamic_dim,
    index_args=("size_splits", "dim"),
    samples=functools.partial(samples.dynamic_samples, dim_in_tensor=True),
)
define(_STATIC)
define(_DYNAMIC)
define(_DYNAMIC_DIM)
