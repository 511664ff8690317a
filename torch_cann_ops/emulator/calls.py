"""Every call on the device, before it runs.

A call is an op that reaches the back end, below autograd and autocast, with the arguments that it
was given. Views and bare allocations are none, nor is anything that runs inside a call.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from .. import _torch_private as private
from .. import predicting
from ..routing.chips import Chip
from ..routing.routes import Route
from ..routing.settings import settings
from . import _native, _torch_private

__tracebackhide__ = True

count_into = _native.count_into


class Call(NamedTuple):
    op: str  # such as "aten::add"
    overload: str  # such as "Tensor", or ""
    values: list[Any]  # every argument, in the schema's order

    def route(self, chip: Chip) -> Route | None:
        op, positional, keywords = _signature(self.op, self.overload)
        kwargs = dict(zip(keywords, self.values[positional:], strict=True))
        return route(chip, op, self.values[:positional], kwargs)


def route(
    chip: Chip, op: private.Op, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Route | None:
    """None, if the call launches nothing."""
    if op.namespace != "cann":
        return predicting.route(chip, op, args, kwargs, _is_on_device)
    with settings(check_values=False):  # A group list is always checked, and that is no wait.
        return predicting.route(chip, op, args, kwargs, _is_on_device)


def observe(observer: Callable[[Call], int | None]) -> None:
    """Show calls to ``observer``, which may raise to refuse one. It replaces the last observer.

    If it returns a tally, from 0 to 255, that call and those like it are counted there (see
    ``count_into``), and it is not asked about them again while memory for them lasts. Calls are
    alike if they have the same op, the same dtypes, devices, pinning, shapes, strides and need of
    gradients, and equal other arguments. If it returns ``None``, nothing is counted, and it is
    asked each time.

    It runs on the calling thread. Ops that it calls itself are not shown to it.
    """
    _native.set_observer(private.hide_from_dynamo(lambda *call: observer(Call(*call))))


def _is_on_device(tensor: torch.Tensor) -> bool:
    return not tensor.is_cpu


@functools.cache
def _signature(name: str, overload: str) -> tuple[private.Op, int, list[str]]:
    """The op, the number of its positional arguments, and the names of the others."""
    namespace, _, bare = name.partition("::")
    op = getattr(getattr(getattr(torch.ops, namespace), bare), overload or "default")
    arguments = _torch_private.schema_named(f"{name}.{overload}").arguments
    keywords = [argument.name for argument in arguments if argument.kwarg_only]
    return op, len(arguments) - len(keywords), keywords
