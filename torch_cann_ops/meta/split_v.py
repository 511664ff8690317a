from collections.abc import Sequence

import torch
from torch import Tensor

from .._torch_private import is_fake
from .common import INDEX_DTYPES, allocate, check_device, check_tensor, known, require, wrap_dim


def check(x: Tensor, size_splits: Sequence[int], dim: int) -> tuple[list[int], int]:
    """The sizes with any -1 resolved, and the non-negative dim."""
    _check_x(x, len(size_splits))
    dim = wrap_dim("split_v", dim, x.dim())
    length, sizes = x.shape[dim], list(size_splits)
    rest = [position for position, size in enumerate(sizes) if known(size == -1)]
    if len(rest) > 1:
        raise RuntimeError(f"split_v: size_splits is {sizes}, but at most one size may be -1")
    for position, size in enumerate(sizes):
        if position not in rest:
            _check_size(position, size)
    total = sum(sizes) + len(rest)
    require(
        total <= length if rest else total == length,
        lambda: (
            f"split_v: size_splits is {list(size_splits)} and totals {total}, but must total "
            f"{'at most ' if rest else ''}{length}, the length of dim {dim} of x"
        ),
    )
    if rest:
        sizes[rest[0]] = length - total
    return sizes, dim


def check_dynamic(x: Tensor, size_splits: Tensor, dim: int | Tensor) -> None:
    """What can be checked of a dynamic call without reading a tensor."""
    _check_indices(x, "size_splits", size_splits)
    if size_splits.dim() != 1:
        raise RuntimeError(
            f"split_v: size_splits has shape {list(size_splits.shape)}, but must be 1-d"
        )
    _check_x(x, len(size_splits))
    if isinstance(dim, Tensor):
        _check_indices(x, "dim", dim)
        require(
            dim.numel() == 1,
            lambda: f"split_v: dim has shape {list(dim.shape)}, but must have one element",
        )


def read(x: Tensor, size_splits: Tensor, dim: int | Tensor) -> tuple[list[int], int]:
    """Turn a dynamic call's arguments into those of ``split_v``. Waits for their device."""
    check_dynamic(x, size_splits, dim)
    for name, tensor in (("size_splits", size_splits), ("dim", dim)):
        if isinstance(tensor, Tensor) and tensor.is_meta:
            raise RuntimeError(
                f"split_v: {name} is on meta, which has no values, but must be on the CPU"
            )
    return size_splits.tolist(), dim.reshape(1).tolist()[0] if isinstance(dim, Tensor) else dim


def allocate_pieces(x: Tensor, sizes: Sequence[int], dim: int) -> list[Tensor]:
    before, after = x.shape[:dim], x.shape[dim + 1 :]
    return [allocate("split_v", x, [*before, size, *after], x.dtype) for size in sizes]


def rule(x: Tensor, size_splits: Sequence[int], dim: int = 0) -> list[Tensor]:
    return allocate_pieces(x, *check(x, size_splits, dim))


def dynamic_rule(x: Tensor, size_splits: Tensor, dim: int | Tensor = 0) -> list[Tensor]:
    """The Meta kernel of both dynamic ops."""
    if not is_fake(size_splits):
        return rule(x, *read(x, size_splits, dim))
    check_dynamic(x, size_splits, dim)
    unbacked = torch.library.get_ctx().new_dynamic_size
    pieces = range(len(size_splits))
    if isinstance(dim, Tensor):
        return [allocate("split_v", x, [unbacked() for _ in x.shape], x.dtype) for _ in pieces]
    dim = wrap_dim("split_v", dim, x.dim())
    return allocate_pieces(x, [unbacked() for _ in pieces], dim)


def _check_x(x: Tensor, pieces: int) -> None:
    check_tensor("split_v", "x", x)
    if x.dim() == 0:
        raise RuntimeError("split_v: x is 0-d, but must have at least one dim")
    if pieces == 0:
        raise RuntimeError("split_v: size_splits is empty, but must have at least one size")


def _check_size(position: int, size: int) -> None:
    require(
        size >= 0,
        lambda: f"split_v: size_splits[{position}] is {size}, but must be -1 or non-negative",
    )


def _check_indices(x: Tensor, name: str, tensor: Tensor) -> None:
    check_tensor("split_v", name, tensor, INDEX_DTYPES)
    check_device("split_v", name, tensor, x.device, or_cpu=True)
