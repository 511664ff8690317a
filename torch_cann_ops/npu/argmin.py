import functools
import math
from typing import Any

import torch
from torch import Tensor

from .. import cpu
from ..meta.argmin import check
from ..meta.common import allocate
from ..routing import routes, tables
from ..routing.chips import Chip
from ..routing.routes import Choice, Route
from . import aclnn, ge, host
from .copying import dense
from .device import choose, readable

OP = "argmin"
# One less than usual: the 310P's integer kernel stops here, and float64 has a special case beyond.
_MAX_RANK = 7


def route(chip: Chip, x: Tensor, dim: int | None = None, *_: Any, **__: Any) -> Route:
    overflows = (
        chip.architecture in tables.INT32_INDICES
        and (x.numel() if dim is None or not x.dim() else x.shape[dim]) - 1 > routes.INT32_MAX
    )
    return _route(chip, x.dtype, overflows)


@functools.cache
def _route(chip: Chip, dtype: torch.dtype, index_overflows: bool) -> Route:
    choice = Choice(chip, OP, tables.ARGMIN, dtype)
    if lacking := choice.lacking():
        return choice.without_kernel("host", lacking)
    if index_overflows:
        return choice.without_kernel("host", "This chip's int32 indices cannot span the dim")
    core = choice.core(dtype)
    # CANN compares every integer as int64, and inserts a cast to get there.
    slow_cast = choice.core(dtype, tables.CAST_TO_INT64) == "ai_cpu"
    if core == "ai_core" and not slow_cast:
        return choice.as_it_is()
    if choice.core(dtype, tables.CAST_TO_FLOAT32) == "ai_core":
        reason = "A lossless cast to float32 keeps it off the AI CPU"
        return choice.with_kernel("ai_core", torch.float32, reason)
    if core == "unsupported":
        return choice.without_kernel("host", "CANN can neither reduce nor cast this dtype here")
    if core == "ai_core":
        return choice.with_kernel("ai_cpu", dtype, "CANN first casts it to int64, on the AI CPU")
    return choice.with_kernel("ai_cpu", dtype, "No lossless cast of it reaches the AI Core")


def kernel(
    x: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    shape, dtype, dim = check(x, dim, keepdim, out_dtype)
    chosen = choose(route, x, dim)
    if chosen.engine == "host":
        return host.run(OP, cpu.argmin.kernel, x, dim, keepdim, out_dtype=out_dtype)
    out = allocate(OP, x, shape, dtype)
    if 0 in shape:
        return out
    x = readable(OP, "x", x)
    if chosen.carrier != x.dtype:
        x = dense(OP, x, chosen.carrier)
    if dim is not None and x.dim() <= _MAX_RANK:
        aclnn.launch(OP, "aclnnArgMin", aclnn.describe(x), dim, keepdim, aclnn.describe(out))
        return out

    length, inner = (x.numel(), 1) if dim is None else (x.shape[dim], math.prod(x.shape[dim + 1 :]))
    outer = out.numel() // inner
    source = aclnn.view(dense(OP, x), x.dtype, (outer, length, inner), (length * inner, inner, 1))
    target = aclnn.view(out, dtype, (outer, inner), (inner, 1))
    aclnn.launch(OP, "aclnnArgMin", source, 1, False, target)
    return out


def converter(
    x: ge.Node,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out_dtype: torch.dtype | None = None,
) -> ge.Node:
    shape, dtype, dim = check(x.meta, dim, keepdim, out_dtype)
    if dim is None:
        x = ge.node("Reshape", {"x": x, "shape": ge.integers([-1])})
    index = ge.node("ArgMin", {"x": x, "dimension": ge.integers(dim or 0)}, dtype=dtype)
    if not keepdim:
        return index
    if dim is None:
        return ge.node("Reshape", {"x": index, "shape": ge.integers(shape)})
    return ge.node("Unsqueeze", {"x": index}, axes=[dim])
