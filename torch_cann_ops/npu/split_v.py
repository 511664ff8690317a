import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import cpu
from ..meta import split_v as meta
from ..routing import routes, tables
from ..routing.chips import Chip
from ..routing.routes import COPY, Choice, Route
from . import aclnn, ge, host
from .copying import copy_route, dense, gather
from .device import choose, readable, refuse_during_capture

OP = "split_v"


def route(chip: Chip, x: Tensor, size_splits: Sequence[int], dim: int = 0) -> Route:
    length = x.shape[dim]
    one_piece = length in size_splits or sum(size_splits) == -1
    return _route(chip, x.dtype, one_piece, length > routes.INT32_MAX)


@functools.cache
def _route(chip: Chip, dtype: torch.dtype, one_piece: bool, sizes_overflow: bool) -> Route:
    choice = Choice(chip, OP, tables.SPLIT_V, dtype)
    lacking = choice.lacking()
    if COPY in chip.missing or not (one_piece or sizes_overflow or lacking):
        return choice.as_bits()
    copy = dataclasses.replace(copy_route(chip, dtype), op=OP, native=choice.core(dtype))
    if one_piece:
        return dataclasses.replace(copy, reason="One piece holds everything, so it is a copy.")
    cause = lacking or "CANN narrows sizes to int32"
    return dataclasses.replace(
        copy, engine="composite", reason=f"{cause}, so each piece is a copy."
    )


def kernel(x: Tensor, size_splits: Sequence[int], dim: int = 0) -> list[Tensor]:
    lengths, dim, shapes = meta.check(x, size_splits, dim)
    chosen = choose(route, x, lengths, dim)
    if chosen.engine == "host":
        return host.run(OP, cpu.split_v.kernel, x, lengths, dim)
    pieces = meta.allocate_pieces(x, shapes)
    if not x.numel():
        return pieces
    x = readable(OP, "x", x)
    # What the AI Core makes of a size of 0 is not known before the 950.
    filled = [piece for piece, size in zip(pieces, lengths, strict=True) if size]
    sizes = [size for size in lengths if size]
    if chosen.entry_point == "aclnnSplitWithSize":
        _split(dense(OP, x), sizes, dim, filled, chosen.carrier or x.dtype)
    else:
        for piece, start in zip(filled, itertools.accumulate(sizes, initial=0), strict=False):
            gather(OP, piece, x, zip(piece.shape, x.stride(), strict=True), start * x.stride(dim))
    return pieces


def read(x: Tensor, size_splits: Tensor, dim: int | Tensor) -> tuple[list[int], int]:
    """``meta.read``, which here refuses to wait for an NPU while a graph is captured."""
    for name, value in (("size_splits", size_splits), ("dim", dim)):
        if isinstance(value, Tensor) and value.device.type == "npu":
            problem = f"{name} is on {value.device}, and reading it waits for the stream"
            refuse_during_capture(OP, problem, "Give it in Python ints, which every replay keeps")
    return meta.read(x, size_splits, dim)


def dynamic_kernel(x: Tensor, size_splits: Tensor, dim: int | Tensor = 0) -> list[Tensor]:
    pieces: list[Tensor] = torch.ops.cann.split_v.default(x, *read(x, size_splits, dim))
    return pieces


def converter(x: ge.Node, size_splits: Sequence[int] | ge.Node, dim: int = 0) -> list[ge.Node]:
    if x.meta.is_floating_point() and x.meta.itemsize == 1:
        ge.refuse(OP, f"x is {x.meta.dtype}, which GE's SplitV does not take")
    count = len(size_splits if isinstance(size_splits, Sequence) else size_splits.meta)
    axis = ge.integers(dim % x.meta.dim())
    inputs = {"x": x, "size_splits": ge.integers(size_splits), "split_dim": axis}
    pieces: list[ge.Node] = ge.node("SplitV", inputs, [("y", count)], num_split=count)
    return pieces


def _split(
    x: Tensor, sizes: list[int], dim: int, pieces: list[Tensor], carrier: torch.dtype
) -> None:
    outer = math.prod(x.shape[:dim])
    inner = math.prod(x.shape[dim + 1 :]) * (x.itemsize // carrier.itemsize)
    source, *targets = (
        aclnn.view(tensor, carrier, (outer, length, inner), (length * inner, inner, 1))
        for tensor, length in zip([x, *pieces], [x.shape[dim], *sizes], strict=True)
    )
    aclnn.launch(OP, "aclnnSplitWithSize", source, sizes, 1, targets)
