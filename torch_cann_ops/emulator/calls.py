"""Every call on the device, before it runs.

A call is an op that reaches the back end, below autograd and autocast, with the arguments that it
was given. Views and bare allocations are none, nor is anything that runs inside a call.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from ..routing import waits
from . import _native, _torch_private

# Ops that the device runs in the name of another.
_KNOWN_AS = {
    "aten::_scaled_dot_product_fused_attention_overrideable": "aten::scaled_dot_product_attention",
    "aten::_scaled_dot_product_fused_attention_overrideable_backward": (
        "aten::scaled_dot_product_attention_backward"
    ),
}


class Call(NamedTuple):
    op: str  # such as "aten::add"
    overload: str  # such as "Tensor", or ""
    arguments: dict[str, Any]  # all of them, by name and in the schema's order

    @classmethod
    def of(cls, op: str, overload: str, values: list[Any]) -> "Call":
        arguments = dict(zip(_argument_names(op, overload), values, strict=True))
        return cls(_KNOWN_AS.get(op, op).replace("npu_twin::", "npu::"), overload, arguments)

    @property
    def waits(self) -> bool:
        return waits.waits(self.op, self.arguments)


def observe(observer: Callable[[Call], int | None] | None) -> None:
    """Show calls to ``observer``, which may raise to refuse one. It replaces the last observer.

    If it returns a tally, from 0 to 255, that call and those like it are counted there, and it is
    not asked about them again while memory for them lasts. Calls are alike if they have the same
    op, the same dtypes, devices, pinning, shapes and strides, and equal other arguments. If it
    returns ``None``, nothing is counted, and it is asked each time.

    It runs on the calling thread. Ops that it calls itself are not shown to it.
    """
    if observer is None:
        _native.set_observer(None)
    else:
        _native.set_observer(lambda op, overload, values: observer(Call.of(op, overload, values)))


def take_counts() -> dict[int, int]:
    """The calls in each tally since this was last called."""
    return _native.take_counts()


@functools.cache
def _argument_names(op: str, overload: str) -> list[str]:
    return [a.name for a in _torch_private.schema_named(f"{op}.{overload}").arguments]
