"""The graph rewrite of ``silu(x) / x`` to ``sigmoid(x)``."""

import itertools
import operator
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .._torch_private import builtin_silu, to_copy
from ..meta.common import FLOAT_DTYPES
from ..ops.div import div
from .mutation import example_of, is_plain_layer, may_be_returned, may_change

aten, cann = torch.ops.aten, torch.ops.cann

# Every way in which Dynamo, symbolic_trace and export record each step: as a function, a method's
# name, a module's class or an op.
_SILU = {torch.nn.functional.silu, builtin_silu, torch.nn.SiLU, aten.silu, aten.silu.default}
_SIGMOID = {
    *(torch.sigmoid, torch.nn.functional.sigmoid, torch.special.expit, "sigmoid", torch.nn.Sigmoid),
    *(aten.sigmoid, aten.sigmoid.default, aten.special_expit.default),
}
_MUL = {
    *(operator.mul, torch.mul, torch.multiply, "mul", "multiply"),
    *(aten.mul, aten.mul.Tensor, aten.multiply.Tensor),
}
_CANN_DIV = {div, cann.div, cann.div.default}
_DIV = {
    *(operator.truediv, torch.div, torch.divide, torch.true_divide, "div", "divide", "true_divide"),
    *(aten.div, aten.div.Tensor, aten.div.Tensor_mode, aten.divide.Tensor, aten.divide.Tensor_mode),
    *(aten.true_divide.Tensor, *_CANN_DIV),
}
_OPERAND_NAMES = ("input", "self", "x", "other", "divisor")


def fold_silu_div(graph_module: GraphModule) -> GraphModule:
    """Rewrite each ``silu(x) / x`` to ``sigmoid(x)``, in place, and return ``graph_module``.

    The quotient is NaN at 0 and loses tiny float16 values; the sigmoid does neither. The rewrite
    leaves alone a different divisor, a tensor that may have changed between the steps, and a
    rounding division.

    Args:
        graph_module: from Dynamo, from :func:`torch.fx.symbolic_trace`, or the ``graph_module`` or
            ``module()`` of an exported program. Its subgraphs are rewritten too.

    Example:
        >>> traced = torch.fx.symbolic_trace(lambda x: torch.nn.functional.silu(x) / x)
        >>> fold_silu_div(traced)(torch.zeros(1))
        tensor([0.5000])
    """
    if not isinstance(graph_module, GraphModule):
        raise TypeError(
            f"fold_silu_div: graph_module is a {type(graph_module).__name__}, but must be a "
            "torch.fx.GraphModule, such as an exported program's graph_module"
        )
    for module in graph_module.modules():
        if isinstance(module, GraphModule):
            folded = [_fold(module, node) for node in list(module.graph.nodes)]
            if any(folded):
                module.recompile()
    return graph_module


def _operands(module: GraphModule, node: Any, spellings: set[Any]) -> list[Any]:
    """The operands of a plain call of one of ``spellings``; for any other node, none."""
    if not isinstance(node, Node) or not node.op.startswith("call_"):
        return []
    target: Any = node.target
    if node.op == "call_module":
        layer = module.get_submodule(target)
        is_pure = is_plain_layer(layer) and not getattr(layer, "inplace", False)
        target = type(layer) if is_pure else None
    switches = (node.kwargs.get(name) for name in ("inplace", "out", "rounding_mode"))
    if target not in spellings or any(switches):
        return []
    named = [node.kwargs[name] for name in _OPERAND_NAMES if name in node.kwargs]
    return [operand for operand in (*node.args, *named) if operand is not False]  # not `inplace`


def _steps_of_silu(module: GraphModule, node: Any, x: Node) -> list[Node]:
    """The nodes by which ``node`` is ``silu(x)``, the last first; none if it is not."""
    if _operands(module, node, _SILU) == [x]:
        return [node]
    for first, second in itertools.permutations(_operands(module, node, _MUL), 2):
        if first is x and _operands(module, second, _SIGMOID) == [x]:
            return [node, second]
    # Lowered to core ATen, a 16-bit silu is a float32 one between two casts.
    example = example_of(x)
    if example is not None and _is_cast(node, example.dtype):
        for wide in x.users:
            if _is_cast(wide, torch.float32) and (
                steps := _steps_of_silu(module, node.args[0], wide)
            ):
                return [node, *steps, wide]
    return []


def _is_cast(node: Any, dtype: torch.dtype) -> bool:
    return isinstance(node, Node) and node.target is to_copy and node.kwargs == {"dtype": dtype}


def _fold(module: GraphModule, division: Node) -> bool:
    """Rewrite the node if it is ``silu(x) / x``."""
    operands = _operands(module, division, _DIV)
    if len(operands) != 2 or not isinstance(x := operands[1], Node):
        return False
    steps = _steps_of_silu(module, operands[0], x)
    if not steps or division.kwargs.get("out_dtype") not in (None, *FLOAT_DTYPES):
        return False
    nodes = list(module.graph.nodes)
    first, last = nodes.index(steps[-1]), nodes.index(division)
    if any(may_change(module, node, [x, *steps]) for node in nodes[first:last]):
        return False
    # Unlike a division, a sigmoid needs its own result for the backward pass.
    changed = any(may_change(module, node, [division]) for node in nodes[last:])
    _become_sigmoid(division, x, copy=changed or may_be_returned(module, division))
    for step in steps:
        if not step.users:
            module.graph.erase_node(step)
    return True


def _become_sigmoid(division: Node, x: Node, copy: bool) -> None:
    """Change the node in place, since an exported program refers to its results by name."""
    graph, is_cann = division.graph, division.target in _CANN_DIV
    out_dtype = division.kwargs.get("out_dtype")

    def insert(target: Any, *args: Any, **kwargs: Any) -> Node:
        with graph.inserting_before(division):
            node = graph.call_function(target, args, kwargs)
        node.meta = {key: value for key, value in division.meta.items() if key != "tensor_meta"}
        for key in {"val", "example_value"} & node.meta.keys():
            node.meta[key] = target(*torch.fx.map_arg(args, example_of), **kwargs)
        return node

    if isinstance(out_dtype, torch.dtype):
        example = example_of(x)
        if example is None:
            wide = insert(torch.promote_types, insert(getattr, x, "dtype"), out_dtype)
            x = insert(to_copy, x, dtype=wide)
        elif (wide_dtype := torch.promote_types(example.dtype, out_dtype)) != example.dtype:
            x = insert(to_copy, x, dtype=wide_dtype)
    # Negating twice makes a copy that stays: Inductor would remove a clone.
    steps = [aten.sigmoid.default, *[aten.neg.default] * (2 if copy else 0)]
    *earlier, last = [*steps, to_copy] if is_cann else steps
    for step in earlier:
        x = insert(step, x)
    division.op, division.target, division.args = "call_function", last, (x,)
    division.kwargs = (
        {"dtype": out_dtype, "memory_format": torch.contiguous_format} if is_cann else {}
    )
