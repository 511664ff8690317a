"""Whether a node of an FX graph may change a tensor. Where that cannot be told, it may."""

import operator
from collections.abc import Collection

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from .._torch_private import (
    BUILTIN_MODULES,
    has_forward_hooks,
    overloads_of,
    storage_id,
    writes_to_arguments,
)

_IN_PLACE_OPERATORS = {
    getattr(operator, f"i{name}")
    for name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
} | {operator.setitem}
# Modules whose public functions change nothing, unless their name or their arguments say so.
_TRANSPARENT_MODULES = {
    *("_operator", "math", "torch", "torch.functional", "torch.nn.functional"),
    *BUILTIN_MODULES,
}
# These update their running statistics or their weight, whatever their names and schemas say.
_QUIET_WRITERS = (
    "batch_norm",
    "instance_norm",
    "embedding",
    "BatchNorm",
    "InstanceNorm",
    "Embedding",
)


def example_of(node: Node) -> Tensor | None:
    """The placeholder that Dynamo or export recorded for the node, if it is a tensor."""
    value = node.meta.get("val", node.meta.get("example_value"))
    return value if isinstance(value, Tensor) else None


def may_change(module: GraphModule, node: Node, values: Collection[Node]) -> bool:
    """Whether running ``node`` may change one of ``values``, or a mode that they depend on."""
    writes = _writes_to_inputs(module, node)
    if writes is None:
        return True
    if not writes:
        return False
    examples = [example_of(other) for other in (*values, *node.all_input_nodes)]
    if not all(_has_storage(example) for example in examples):
        return True
    # The graph's inputs may share memory when it runs, even if they did not when it was traced.
    outside = _storages([n for n in module.graph.nodes if n.op in ("placeholder", "get_attr")])
    watched, written = _storages(values), _storages(node.all_input_nodes)
    return bool(watched & written or (watched & outside and written & outside))


def may_be_returned(module: GraphModule, node: Node) -> bool:
    """Whether the caller may get the node's value, or a view of it, and so may change it."""
    results = module.graph.output_node().all_input_nodes
    if not all(_has_storage(example_of(other)) for other in (node, *results)):
        return True
    return node in results or bool(_storages([node]) & _storages(results))


def is_plain_layer(layer: torch.nn.Module) -> bool:
    """Whether calling the layer runs the ``forward`` of one of PyTorch's classes, and no more."""
    is_leaf = type(layer).__module__.startswith("torch.nn.modules") and not [*layer.children()]
    return is_leaf and "forward" not in vars(layer) and not has_forward_hooks(layer)


def _has_storage(example: Tensor | None) -> bool:
    wraps_tensors = hasattr(example, "__tensor_flatten__") or type(example) is Tensor
    return example is not None and example.layout is torch.strided and not wraps_tensors


def _storages(nodes: Collection[Node]) -> set[int]:
    examples = filter(_has_storage, map(example_of, nodes))
    return {storage_id(example) for example in examples if example is not None}


def _writes_to_inputs(module: GraphModule, node: Node) -> bool | None:
    """Whether the node writes to its inputs; None if it may do anything."""
    target = node.target
    if node.op in ("placeholder", "get_attr", "output") or target is getattr:
        return False
    if node.op == "call_module":
        layer = module.get_submodule(str(target))
        if not is_plain_layer(layer):
            return None
        return getattr(layer, "inplace", False) or _writes_quietly(type(layer).__name__)
    name = target if isinstance(target, str) else getattr(target, "__name__", "")
    if overloads := overloads_of(target):
        return any(map(writes_to_arguments, overloads)) or _writes_quietly(name)
    if target in _IN_PLACE_OPERATORS:
        return True
    home = getattr(target, "__module__", None) or ""
    if name.startswith("_") or not (node.op == "call_method" or home in _TRANSPARENT_MODULES):
        return None
    if home == "torch.nn.functional" and any(arg is True for arg in node.args):
        return True  # perhaps `inplace`
    flagged = node.kwargs.get("inplace") or node.kwargs.get("out") is not None
    return name.endswith("_") or bool(flagged) or _writes_quietly(name)


def _writes_quietly(name: str) -> bool:
    return any(writer in name for writer in _QUIET_WRITERS)
