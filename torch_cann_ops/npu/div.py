import functools

import torch
from torch import Tensor

from .. import cpu
from ..meta.common import allocate, contiguous_strides
from ..meta.div import check, compute_dtype
from ..routing import tables
from ..routing.chips import Chip
from ..routing.routes import Choice, Route, name_of
from . import aclnn, ge, host
from .copying import dense, gather
from .device import choose, readable
from .layout import Dim, fold, unexpanded

OP = "div"


def route(chip: Chip, x: Tensor, divisor: Tensor, *, out_dtype: torch.dtype | None = None) -> Route:
    return _route(chip, x.dtype, divisor.dtype, out_dtype or x.dtype)


@functools.cache
def _route(chip: Chip, dtype: torch.dtype, divisor: torch.dtype, out: torch.dtype) -> Route:
    choice = Choice(chip, OP, tables.DIV, dtype)
    if lacking := choice.lacking():
        return choice.without_kernel("host", lacking)
    for needed in (dtype, divisor, out):
        if choice.core(needed) == "unsupported":
            return choice.without_kernel("host", f"CANN's Div refuses {name_of(needed)} here")
    if torch.float64 in (dtype, divisor):
        if out.itemsize == 2:
            reason = "CANN does not promise to round float64 to 16 bits in one step"
            return choice.without_kernel("host", reason)
        return choice.with_kernel("ai_cpu", torch.float64, "The AI Core does not divide float64")
    if out == torch.float64:
        return choice.with_kernel("ai_cpu", torch.float32, "The cast to float64 is on the AI CPU")
    if dtype == divisor == out and (
        dtype == torch.float32 or chip.architecture in tables.DIVIDES_IN_FLOAT32
    ):
        return choice.as_it_is()
    reason = "An operand in float32 makes the AI Core divide in float32"
    return choice.with_kernel("ai_core", torch.float32, reason)


def kernel(x: Tensor, divisor: Tensor, *, out_dtype: torch.dtype | None = None) -> Tensor:
    dtype = check(x, divisor, out_dtype)
    chosen = choose(route, x, divisor, out_dtype=dtype)
    if chosen.engine == "host":
        return host.run(OP, cpu.div.kernel, x, divisor, out_dtype=dtype)
    out = allocate(OP, x, x.shape, dtype)
    if not x.numel():
        return out
    x, divisor = readable(OP, "x", x), readable(OP, "divisor", divisor)
    # CANN divides in the wider of its operands' dtypes, whatever that of the result.
    if chosen.carrier not in (x.dtype, divisor.dtype):
        divisor = dense(OP, divisor, chosen.carrier)

    dims = _tiling_as_broadcast(x, divisor)
    if len(dims) > aclnn.MAX_RANK:
        tiled = allocate(OP, x, [x.numel()], divisor.dtype)
        gather(OP, tiled, divisor, [(size, stride) for size, _, stride in dims])
        x, divisor, dims = dense(OP, x), tiled, [(x.numel(), 1, 1)]
    sizes, x_strides, divisor_strides = zip(*dims, strict=True)
    aclnn.launch(
        OP,
        "aclnnDiv",
        aclnn.view(x, x.dtype, sizes, x_strides),
        aclnn.view(divisor, divisor.dtype, *unexpanded(sizes, divisor_strides)),
        aclnn.view(out, dtype, sizes, contiguous_strides(sizes)),
    )
    return out


def converter(x: ge.Node, divisor: ge.Node, *, out_dtype: torch.dtype | None = None) -> ge.Node:
    from torch.fx.experimental.symbolic_shapes import statically_known_true  # imports sympy

    wide, dtype = compute_dtype(x.meta, divisor.meta), out_dtype or x.meta.dtype
    if wide == torch.float64 and dtype.itemsize == 2:
        ge.refuse(OP, f"GE does not promise to round float64 to {dtype} in one step")

    def repeats(dim: int) -> int | ge.Node:
        length, period = x.meta.shape[dim], divisor.meta.shape[dim]
        if statically_known_true((period == 1) | (period == length)):
            return 1  # RealDiv broadcasts
        if isinstance(length, int) and isinstance(period, int):
            return length // period
        return ge.node("FloorDiv", {"x1": ge.size(x, dim), "x2": ge.size(divisor, dim)})

    multiples = [*map(repeats, range(-divisor.meta.dim(), 0))]
    tiled = ge.cast(divisor, divisor.meta.dtype, wide)
    if any(multiple != 1 for multiple in multiples):
        tiled = ge.node("Tile", {"x": tiled, "multiples": ge.integers(multiples)})
    quotient = ge.node("RealDiv", {"x1": ge.cast(x, x.meta.dtype, wide), "x2": tiled})
    return ge.cast(quotient, wide, dtype)


def _tiling_as_broadcast(x: Tensor, divisor: Tensor) -> list[Dim]:
    """Sizes, with the strides of both operands. A dim of 6 tiled by 2 is (3, 2) over (1, 2)."""
    tiles = [(1, 0)] * (x.dim() - divisor.dim())
    tiles += zip(divisor.shape, divisor.stride(), strict=True)
    dims: list[Dim] = [(1, 1, 1)]
    for length, stride, (period, tile_stride) in zip(x.shape, x.stride(), tiles, strict=True):
        dims += [(length // period, stride * period, 0), (period, stride, tile_stride)]
    return fold(dims)
