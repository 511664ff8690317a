"""``torch.compile`` on the device: traced for real, forward and backward, then run op by op."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import _torch_private


def run_op_by_op(
    module: torch.fx.GraphModule, inputs: Sequence[Any], **settings: object
) -> Callable[..., Any]:
    """The back ends "npu" and "npugraph_ex". Their settings tune a compiler that is not here."""
    return _torch_private.compile_without_codegen(module, inputs)


def register() -> None:
    """Inductor cannot generate code for the device. It still compiles graphs for the CPU."""
    _torch_private.divert_inductor(_uses_device, run_op_by_op)


def _uses_device(module: torch.fx.GraphModule, inputs: Sequence[Any]) -> bool:
    graphs = (m.graph for m in module.modules() if isinstance(m, torch.fx.GraphModule))
    values = [node.meta.get("example_value") for graph in graphs for node in graph.nodes]
    return any(isinstance(v, torch.Tensor) and v.device.type == "npu" for v in (*inputs, *values))
