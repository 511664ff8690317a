"""Repeating a launch without deriving it again, which is most of what a call costs the host.

A kernel's checks, route and descriptors depend only on its arguments' layouts. So when all that it
did was one launch on its own inputs and results, a later call with those layouts can allocate the
results and repeat that launch with new addresses. csrc/npu/replay.cpp does so, without Python.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from torch import Tensor

from .._torch_private import hide_from_dynamo
from ..routing import auditing
from ..routing.routes import Router
from . import _bridge, aclnn, symbols
from .device import current_chip

if TYPE_CHECKING:
    from ._bridge import _Descriptor, _Plan

_MAX_PLANS = 1024
# A plan grows with its key, as for a split into many pieces. This keeps them all within some MiB.
_MAX_KEY_BYTES = 512

#: By op and layouts. None stands for a call that must be derived every time.
plans: dict[bytes, "_Plan | None"] = {}
#: Layouts that came once. Many never return, as with sizes that follow the data.
_seen: set[bytes] = set()


def forget() -> None:
    plans.clear()
    _seen.clear()


def replaying(route: Router, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """``kernel``, which runs only for new layouts and for an ``audit``."""

    @hide_from_dynamo
    def learn(key: bytes, args: Sequence[Any], kwargs: dict[str, Any] | None = None) -> Any:
        kwargs = kwargs or {}
        if len(key) > _MAX_KEY_BYTES:
            return kernel(*args, **kwargs)
        if key not in _seen:
            if len(_seen) >= _MAX_PLANS:
                _seen.clear()
            _seen.add(key)
            return kernel(*args, **kwargs)
        with aclnn.recording() as launches:
            result = kernel(*args, **kwargs)
        if len(plans) >= _MAX_PLANS:
            plans.clear()
        # A slow route has to meet the `slow_path` setting on every call.
        is_slow = route(current_chip(), *args, **kwargs).is_slow
        plans[key] = None if is_slow or len(launches) != 1 else _plan(launches[0], args, result)
        return result

    return _bridge.replayer(kernel, learn, plans, auditing.active)


def _plan(launch: aclnn.Launch, args: Sequence[Any], result: Any) -> "_Plan | None":
    launcher, arguments = launch
    results = result if isinstance(result, list) else [result]
    tensors = [arg for arg in args if isinstance(arg, Tensor)] + results
    positions = {id(tensor): position for position, tensor in enumerate(tensors)}
    used = [*_descriptors(arguments)]
    if len(positions) < len(tensors) or any(id(tensor) not in positions for tensor, *_ in used):
        return None  # one tensor in two roles, or a temporary
    likes = {dtype: results[0].new_empty(0, dtype=dtype) for dtype in {r.dtype for r in results}}
    return _bridge.plan(
        launcher,
        arguments,
        [positions[id(tensor)] for tensor, *_ in used],
        [tensor.data_ptr() - address for tensor, address, *_ in used],
        [(likes[tensor.dtype], tensor.shape) for tensor in results],
        results is result,
        # At the other levels a graph may be captured, and must not keep the queue's workspace.
        symbols.queue_level() == 2,
    )


def _descriptors(arguments: Sequence[Any]) -> Iterator["_Descriptor"]:
    for argument in arguments:
        if isinstance(argument, tuple):
            yield argument
        elif isinstance(argument, list):
            yield from _descriptors(argument)
