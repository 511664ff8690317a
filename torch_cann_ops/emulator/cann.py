"""The opaque ``cann`` ops on the device: their CPU kernels, with the chip's routes."""

import importlib
import pkgutil
from typing import Any

from torch import Tensor

from .. import ops, registry
from ..meta.common import check_device
from ..npu.device import refuse_during_capture
from ..routing import settings, slow_paths
from ..routing.chips import Chip
from ..routing.routes import Route
from . import _native, _torch_private, substitutes


def register(chip: Chip) -> None:
    # The package may be only half imported, since its `import torch` can be what loads the card.
    for module in pkgutil.iter_modules(ops.__path__):
        importlib.import_module(f"{ops.__name__}.{module.name}")
    for op in registry.OPS.values():
        if isinstance(op, registry.OpaqueOp):
            _register(op, chip)


def _register(op: registry.OpaqueOp, chip: Chip) -> None:
    name = f"{op.namespace}::{op.name}"
    parameters = [argument.name for argument in _torch_private.schema_named(name).arguments]

    def route(chip: Chip, *args: Any, **kwargs: Any) -> Route:
        # The CPU kernel always checks a group list, and that is no wait.
        with settings.settings(check_values=False):
            return op.route(chip, *args, **kwargs)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        for parameter, value in zip(parameters, args, strict=False):
            if isinstance(value, Tensor):
                _check_place(op, parameter, value, args[0])
        on_host = [_native.host_view(a) if isinstance(a, Tensor) else a for a in args]
        result = op.cpu(*on_host, **kwargs)
        if (chosen := route(chip, *args, **kwargs)).is_slow:
            slow_paths.apply_policy(chosen, chip)
        if isinstance(result, Tensor):
            return _native.adopt(result)
        return type(result)(map(_native.adopt, result))

    substitute = substitutes.define(name, registry.audited(route, kernel))
    _native.register_kernel(name, portable=True, unchecked=parameters, substitute=substitute)


def _check_place(op: registry.OpaqueOp, parameter: str, value: Tensor, x: Tensor) -> None:
    check_device(op.name, parameter, value, x, or_cpu=parameter in op.index_args)
    if parameter == "group_list" and value.is_cpu:
        problem = "group_list is on the CPU, where a card's replay could not read it again"
        refuse_during_capture(op.name, problem, f"Move it to {x.device}")
