"""The ops in ATen alone, for exported models and for graph compilers."""

from collections.abc import Callable
from typing import Any

from .._torch_private import overloads_of
from ..registry import RECORDS


def decomposition_table() -> dict[Any, Callable[..., Any]]:
    """A new table that lowers every op of this package to ATen, and leaves other ops alone.

    A program lowered with it runs where this package is not installed. The values of split sizes
    and of a CPU ``group_list`` are still checked, by assertions in the graph.

    Example:
        >>> import torch
        >>> class Model(torch.nn.Module):
        ...     def forward(self, x):
        ...         return torch.ops.cann.argmin(x, 1)
        >>> program = torch.export.export(Model(), (torch.ones(2, 3),))
        >>> "cann.argmin" in program.run_decompositions(decomposition_table()).graph_module.code
        False
    """
    return {
        overload: record.decomposition
        for record in RECORDS
        for overload in overloads_of(record.overload.overloadpacket)
    }
