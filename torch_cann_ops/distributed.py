"""Importing this module lets the ops take DTensors.

An op's rule keeps each sharding that it can work on, and gathers the rest. The rules run the op
themselves, since ``register_sharding`` cannot give ranks different arguments, leaves list arguments
out of its cache key, and fails on a list of results. Plain ops decompose, and need no rule.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.distributed.tensor import DTensor

from ._torch_private import Op, set_dtensor_handler, tensor_arguments
from .registry import RECORDS, Primitive

__all__: list[str] = []


def _check_operands(op: str, names: Sequence[str], operands: Sequence[Any]) -> None:
    """Refuse data that is not on one mesh. As in PyTorch, a 0-d tensor may be a plain one."""
    mesh = next(operand.device_mesh for operand in operands if isinstance(operand, DTensor))
    for position, (name, operand) in enumerate(zip(names, operands, strict=False)):
        if isinstance(operand, DTensor):
            if operand.device_mesh != mesh:
                raise RuntimeError(
                    f"{op}: {name} is on {operand.device_mesh}, but must be on {mesh}"
                )
        elif position == 0 or operand.dim() > 0 or operand.requires_grad:
            raise RuntimeError(
                f"{op}: {name} is a plain tensor, but must be a DTensor, as another argument is"
            )


def _register(record: Primitive, rule: Callable[..., Any]) -> None:
    data = [name for name in tensor_arguments(record.overload) if name not in record.index_args]

    def handler(_: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        _check_operands(record.name, data, args)
        with torch.no_grad():  # autograd has already seen the call
            detached = (x.detach() if getattr(x, "requires_grad", False) else x for x in args)
            return rule(*detached, **kwargs)

    set_dtensor_handler(record.overload, handler)


for _record in RECORDS:
    if isinstance(_record, Primitive) and _record.sharding:
        _register(_record, _record.sharding)
