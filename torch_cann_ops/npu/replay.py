"""Repeating a launch without deriving it again, which is most of what a call costs the host.

A kernel's checks, route and descriptors depend only on its arguments' layouts. So when all that it
did was one launch on its own inputs and results, the next call with those layouts can allocate the
results and repeat that launch with new addresses.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..meta.common import allocate
from ..routing.routes import Router
from . import aclnn
from ._torch_npu_private import current_device, storage_format
from .device import current_chip

_MAX_PLANS = 1024


class _Plan(NamedTuple):
    launch: aclnn.Launcher
    arguments: tuple[Any, ...]  # each descriptor has its tensor's position in place of the tensor
    results: list[tuple[torch.Size, torch.dtype]]
    returns_list: bool


plans: dict[tuple[Any, ...], _Plan | None] = {}


def replaying(op: str, router: Router) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorates a kernel that reads no tensor's values, and writes results only by launching."""

    def decorate(kernel: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            device = current_device()
            key: list[Any] = [op, device, *kwargs.items()]
            addresses = []
            for arg in args:
                if isinstance(arg, Tensor):
                    if arg.get_device() != device:
                        return kernel(*args, **kwargs)
                    storage = arg.untyped_storage()
                    addresses.append(storage.data_ptr())
                    key += arg.shape, arg.stride(), arg.storage_offset(), arg.dtype
                    key += storage.nbytes(), storage_format(arg)
                else:
                    key.append(tuple(arg) if isinstance(arg, list) else arg)
            plan = plans.get(signature := tuple(key))
            if plan is None:
                if signature in plans:
                    return kernel(*args, **kwargs)
                with aclnn.recording() as launches:
                    result = kernel(*args, **kwargs)
                if len(plans) >= _MAX_PLANS:
                    plans.clear()
                # A slow route has to meet the `slow_path` setting on every call.
                is_slow = router(current_chip(), *args, **kwargs).is_slow
                plans[signature] = None if is_slow else _plan(launches, args, result)
                return result
            results = []
            for shape, dtype in plan.results:
                results.append(out := allocate(op, args[0], shape, dtype))
                addresses.append(out.data_ptr())
            plan.launch(plan.arguments, addresses)
            return results if plan.returns_list else results[0]

        return run

    return decorate


def _plan(launches: list[aclnn.Launch], args: Sequence[Any], result: Any) -> _Plan | None:
    results = result if isinstance(result, list) else [result]
    tensors = [arg for arg in args if isinstance(arg, Tensor)] + results
    positions = {id(tensor): position for position, tensor in enumerate(tensors)}
    if len(launches) != 1 or len(positions) < len(tensors):
        return None

    def template(argument: Any) -> Any:
        if isinstance(argument, tuple):
            return positions[id(argument[0])], *argument[1:]
        return [*map(template, argument)] if isinstance(argument, list) else argument

    ((launch, arguments),) = launches
    try:
        templates = tuple(map(template, arguments))
    except KeyError:  # the launch used a temporary
        return None
    return _Plan(launch, templates, [(r.shape, r.dtype) for r in results], results is result)
