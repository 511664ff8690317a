"""Checks of a tensor's values inside a plain op, which must also trace."""

from torch import Tensor

from .._torch_private import all_examples, assert_in_graph, func_transforms_active, is_traced
from .common import abridged


def require_values(op: str, name: str, tensor: Tensor, valid: Tensor, rule: str) -> None:
    """Refuse the call unless ``valid`` is all true. A compiled graph does so when it runs.

    If ``valid`` has the shape of ``tensor``, the error quotes the first bad element.
    """

    def message() -> str:
        if valid.shape != tensor.shape or not tensor.dim():
            return f"{op}: {name} is {abridged(tensor.flatten().tolist())}, but {rule}"
        index = (~valid).nonzero()[0].tolist()
        return f"{op}: {name}{index} is {tensor[tuple(index)].item()}, but {rule}"

    if is_traced(valid):
        assert_in_graph(valid.all(), f"{op}: {name} {rule}")
    elif func_transforms_active():
        if not all_examples(valid):
            raise RuntimeError(f"{op}: {name} {rule}")
    elif not valid.is_meta and not valid.all():
        raise RuntimeError(message())
