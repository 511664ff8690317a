"""``torch.compile`` on the device: traced for real, forward and backward, then run op by op."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import _native, _torch_private

# What torch_npu adds to the default back end's `options`.
_OPTIONS = ("npu_backend", "enable_shape_handling", "shape_handling_configs", "shape_handling_dict")


def run_op_by_op(
    module: torch.fx.GraphModule, inputs: Sequence[Any], **settings: object
) -> Callable[..., Any]:
    """Each of torch_npu's back ends. Their settings tune a compiler that is not here."""
    return _torch_private.compile_without_codegen(module, inputs, _draw_and_save, _draw_again)


def register() -> None:
    """Inductor cannot generate code for the device. It still compiles graphs for the CPU."""
    _torch_private.divert_inductor(_uses_device, run_op_by_op, _OPTIONS)


def _uses_device(module: torch.fx.GraphModule, inputs: Sequence[Any]) -> bool:
    graphs = (m.graph for m in module.modules() if isinstance(m, torch.fx.GraphModule))
    values = [node.meta.get("example_value") for graph in graphs for node in graph.nodes]
    return any(isinstance(v, torch.Tensor) and v.device.type == "npu" for v in (*inputs, *values))


# A checkpointed random op runs in both passes, and must draw the same numbers.


def _generators() -> list[torch.Generator]:
    return [torch.default_generator, *map(_native.default_generator, range(_native.device_count()))]


def _draw_and_save(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    return torch.cat([generator.get_state() for generator in _generators()]), op(*args, **kwargs)


def _draw_again(saved: torch.Tensor, op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    current = [generator.get_state() for generator in _generators()]
    _set_states(saved.split(list(map(len, current))))
    try:
        return op(*args, **kwargs)
    finally:
        _set_states(current)


def _set_states(states: Sequence[torch.Tensor]) -> None:
    host, *devices = states
    torch.set_rng_state(host)
    torch.get_device_module("npu").set_rng_state_all(devices)
