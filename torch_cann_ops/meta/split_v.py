from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._torch_private import is_fake
from .common import (
    INDEX_DTYPES,
    Shape,
    abridged,
    allocate,
    check_device,
    check_storage,
    check_tensor,
    dtype_error,
    known,
    remembered,
    require,
    wrap_dim,
)


def check(x: Tensor, size_splits: Sequence[int], dim: int) -> tuple[Shape, int, Sequence[Shape]]:
    """The sizes with any -1 resolved, the non-negative dim, and the pieces' shapes."""
    check_tensor("split_v", "x", x)
    return _infer(x.shape, tuple(size_splits), dim)


@remembered
def _infer(shape: Shape, size_splits: Shape, dim: int) -> tuple[Shape, int, Sequence[Shape]]:
    _check_not_empty(shape, len(size_splits))
    dim = wrap_dim("split_v", dim, len(shape))
    length, sizes = shape[dim], list(size_splits)
    rest = [position for position, size in enumerate(sizes) if known(size == -1)]
    if len(rest) > 1:
        raise RuntimeError(
            f"split_v: size_splits is {abridged(sizes)}, but at most one size may be -1"
        )
    for position, size in enumerate(sizes):
        if position not in rest:
            _check_size(position, size)
    total = sum(sizes) + len(rest)
    require(
        total <= length if rest else total == length,
        lambda: (
            f"split_v: size_splits is {abridged(size_splits)} and totals {total}, but must total "
            f"{'at most ' if rest else ''}{length}, the length of dim {dim} of x"
        ),
    )
    if rest:
        sizes[rest[0]] = length - total
    return tuple(sizes), dim, _piece_shapes(shape, sizes, dim)


def check_dynamic(x: Tensor, size_splits: Tensor, dim: int | Tensor) -> None:
    """What can be checked of a dynamic call without reading a tensor."""
    check_tensor("split_v", "x", x)
    _check_placement(x, size_splits, dim)
    _check_form(size_splits, dim)
    _check_not_empty(x.shape, size_splits.shape[0])


def read(x: Tensor, size_splits: Tensor, dim: int | Tensor) -> tuple[list[int], int]:
    """Turn a dynamic call's arguments into those of ``split_v``. Waits for their device."""
    check_tensor("split_v", "x", x)
    _check_placement(x, size_splits, dim)
    if x.is_meta:  # Otherwise the placement rules that out.
        _check_readable(size_splits, dim)
    _check_form(size_splits, dim)
    check_storage("split_v", "size_splits", size_splits)
    if isinstance(dim, int):
        return size_splits.tolist(), dim
    check_storage("split_v", "dim", dim)
    value: Any = dim.tolist()  # quicker than item()
    while isinstance(value, list):
        (value,) = value
    return size_splits.tolist(), value


def allocate_pieces(x: Tensor, shapes: Sequence[Shape]) -> list[Tensor]:
    dtype = x.dtype
    return [allocate("split_v", x, shape, dtype) for shape in shapes]


def rule(x: Tensor, size_splits: Sequence[int], dim: int = 0) -> list[Tensor]:
    _, _, shapes = check(x, size_splits, dim)
    return allocate_pieces(x, shapes)


def dynamic_rule(x: Tensor, size_splits: Tensor, dim: int | Tensor = 0) -> list[Tensor]:
    """The Meta kernel of both dynamic ops."""
    if not is_fake(size_splits):
        return rule(x, *read(x, size_splits, dim))
    check_dynamic(x, size_splits, dim)
    unbacked: Callable[[], Any] = torch.library.get_ctx().new_dynamic_size
    pieces = range(len(size_splits))
    if isinstance(dim, Tensor):
        return allocate_pieces(x, [tuple(unbacked() for _ in x.shape) for _ in pieces])
    dim = wrap_dim("split_v", dim, x.dim())
    return allocate_pieces(x, _piece_shapes(x.shape, [unbacked() for _ in pieces], dim))


def _piece_shapes(shape: Shape, sizes: Sequence[int], dim: int) -> Sequence[Shape]:
    before, after = shape[:dim], shape[dim + 1 :]
    return [(*before, size, *after) for size in sizes]


def _check_not_empty(shape: Shape, pieces: int) -> None:
    if not shape:
        raise RuntimeError("split_v: x is 0-d, but must have at least one dim")
    if pieces == 0:
        raise RuntimeError("split_v: size_splits is empty, but must have at least one size")


def _check_size(position: int, size: int) -> None:
    require(
        size >= 0,
        lambda: f"split_v: size_splits[{position}] is {size}, but must be -1 or non-negative",
    )


def _index_tensors(size_splits: Tensor, dim: int | Tensor) -> list[tuple[str, Tensor]]:
    return [("size_splits", size_splits)] + ([] if isinstance(dim, int) else [("dim", dim)])


def _check_placement(x: Tensor, size_splits: Tensor, dim: int | Tensor) -> None:
    for name, tensor in _index_tensors(size_splits, dim):
        check_tensor("split_v", name, tensor)
        check_device("split_v", name, tensor, x, or_cpu=True)


def _check_readable(size_splits: Tensor, dim: int | Tensor) -> None:
    for name, tensor in _index_tensors(size_splits, dim):
        if tensor.is_meta:
            raise RuntimeError(
                f"split_v: {name} is on meta, which has no values, but must be on the CPU"
            )


def _check_form(size_splits: Tensor, dim: int | Tensor) -> None:
    if size_splits.dtype not in INDEX_DTYPES:
        raise dtype_error("split_v", "size_splits", size_splits, INDEX_DTYPES)
    if size_splits.dim() != 1:
        raise RuntimeError(
            f"split_v: size_splits has shape {list(size_splits.shape)}, but must be 1-d"
        )
    if isinstance(dim, int):
        return
    if dim.dtype not in INDEX_DTYPES:
        raise dtype_error("split_v", "dim", dim, INDEX_DTYPES)
    if dim.numel() != 1:
        raise RuntimeError(f"split_v: dim has shape {list(dim.shape)}, but must have one element")
