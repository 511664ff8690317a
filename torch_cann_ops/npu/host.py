"""The last resort: the CPU kernel, with copies. It waits for the stream."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from torch import Tensor

from ..meta.common import span
from .device import current_chip, readable, refuse_during_capture

Result = TypeVar("Result")


def run(op: str, kernel: Callable[..., Result], x: Tensor, *args: Any, **kwargs: Any) -> Result:
    names = [*inspect.signature(kernel).parameters]
    refuse_during_capture(
        op,
        f"{names[0]} is {x.dtype} and takes the host route, which waits for the stream",
        "Call it outside the graph, or with dtypes that stay on the device: see "
        f"`python -m torch_cann_ops support --soc {current_chip().name}`",
    )
    named = zip(names, (x, *args), strict=False)
    result: Any = kernel(*(_download(op, name, value) for name, value in named), **kwargs)
    if isinstance(result, Tensor):
        return cast(Result, result.to(x.device))
    return cast(Result, type(result)(tensor.to(x.device) for tensor in result))


def _download(op: str, name: str, value: Any) -> Any:
    """Copies the memory that a tensor spans: gathering it first would need a kernel."""
    if not isinstance(value, Tensor) or value.is_cpu:
        return value
    if not value.numel():
        return value.new_empty(value.shape, device="cpu")
    x = readable(op, name, value.detach())
    return x.as_strided([span(x)], [1]).cpu().as_strided(x.shape, x.stride())
