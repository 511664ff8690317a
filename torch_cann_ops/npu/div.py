import torch
from torch import Tensor

from .. import cpu
from ..meta.common import allocate, contiguous_strides
from ..meta.div import check
from ..routing import routes
from . import aclnn, host
from .copying import dense, gather
from .device import choose, readable
from .layout import Dim, fold, unexpanded

OP = "div"


def kernel(x: Tensor, divisor: Tensor, *, out_dtype: torch.dtype | None = None) -> Tensor:
    dtype = check(x, divisor, out_dtype)
    route = choose(routes.div, x, divisor, out_dtype=dtype)
    if route.engine == "host":
        return host.run(OP, cpu.div.kernel, x, divisor, out_dtype=dtype)
    out = allocate(OP, x, x.shape, dtype)
    if not x.numel():
        return out
    x, divisor = readable(OP, "x", x), readable(OP, "divisor", divisor)
    # CANN divides in the wider of its operands' dtypes, whatever that of the result.
    if route.carrier not in (x.dtype, divisor.dtype):
        divisor = dense(OP, divisor, route.carrier)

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


def _tiling_as_broadcast(x: Tensor, divisor: Tensor) -> list[Dim]:
    """Sizes, with the strides of both operands. A dim of 6 tiled by 2 is (3, 2) over (1, 2)."""
    tiles = [(1, 0)] * (x.dim() - divisor.dim())
    tiles += zip(divisor.shape, divisor.stride(), strict=True)
    dims: list[Dim] = [(1, 1, 1)]
    for length, stride, (period, tile_stride) in zip(x.shape, x.stride(), tiles, strict=True):
        dims += [(length // period, stride * period, 0), (period, stride, tile_stride)]
    return fold(dims)
