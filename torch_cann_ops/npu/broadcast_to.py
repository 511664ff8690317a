from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .. import cpu
from ..meta.broadcast_to import check
from ..meta.common import allocate
from ..routing.chips import Chip
from ..routing.routes import Route
from . import ge, host
from .copying import copy_route, gather
from .device import choose, readable

OP = "broadcast_to"


def route(chip: Chip, x: Tensor, *_: Any) -> Route:
    return copy_route(chip, x.dtype)


def kernel(x: Tensor, shape: Sequence[int]) -> Tensor:
    shape = check(x, shape)
    if choose(route, x).engine == "host":
        return host.run(OP, cpu.broadcast_to.kernel, x, shape)
    out = allocate(OP, x, shape, x.dtype)
    if 0 not in shape:
        x = readable(OP, "x", x)
        strides = [0] * (len(shape) - x.dim())
        strides += [
            0 if size == 1 else step for size, step in zip(x.shape, x.stride(), strict=True)
        ]
        gather(OP, out, x, zip(shape, strides, strict=True))
    return out


def converter(x: ge.Node, shape: Sequence[int] | ge.Node) -> ge.Node:
    # GE resolves -1 as this op does.
    return ge.node("BroadcastTo", {"x": x, "shape": ge.integers(shape)})
