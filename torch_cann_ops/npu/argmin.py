import math

import torch
from torch import Tensor

from .. import cpu
from ..meta.argmin import check
from ..meta.common import allocate
from ..routing import routes
from . import aclnn, host
from .copying import dense
from .device import choose, readable

OP = "argmin"
# One less than usual: the 310P's integer kernel stops here, and float64 has a special case beyond.
_MAX_RANK = 7


def kernel(
    x: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    shape, dtype, dim = check(x, dim, keepdim, out_dtype)
    route = choose(routes.argmin, x, dim)
    if route.engine == "host":
        return host.run(OP, cpu.argmin.kernel, x, dim, keepdim, out_dtype=out_dtype)
    out = allocate(OP, x, shape, dtype)
    if 0 in shape:
        return out
    x = readable(OP, "x", x)
    if route.carrier != x.dtype:
        x = dense(OP, x, route.carrier)
    if dim is not None and x.dim() <= _MAX_RANK:
        aclnn.launch(OP, "aclnnArgMin", aclnn.describe(x), dim, keepdim, aclnn.describe(out))
        return out

    length, inner = (x.numel(), 1) if dim is None else (x.shape[dim], math.prod(x.shape[dim + 1 :]))
    outer = out.numel() // inner
    source = aclnn.view(dense(OP, x), x.dtype, (outer, length, inner), (length * inner, inner, 1))
    target = aclnn.view(out, dtype, (outer, inner), (inner, 1))
    aclnn.launch(OP, "aclnnArgMin", source, 1, False, target)
    return out
