"""Checks that the registry makes for every plain op."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from torch import Tensor

from .common import either


def refuse_lacking_modes(
    op: str,
    arguments: Mapping[str, Any],
    defaults: Mapping[str, Any],
    lacks: Mapping[str, Collection[object]],
) -> None:
    for name, honoured in lacks.items():
        value, default = arguments[name], defaults[name]
        if isinstance(value, Tensor):
            given = "a tensor"
        elif value is None or (isinstance(value, Sequence) and not value and not default):
            continue
        elif isinstance(value, Sequence) and isinstance(value[0] if value else None, Tensor):
            given = "a list of tensors"
        elif value in (default, *honoured):
            continue
        else:
            given = repr(value)
        choices = either(dict.fromkeys(map(repr, (default, *honoured))))
        raise NotImplementedError(
            f"{op}: {name} is {given}, but this twin implements only {choices}"
        )


def write_to_out(op: str, results: Sequence[Tensor], out: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Fill the ``out`` list of an overload. An empty result is one that was not asked for."""
    if len(out) != len(results):
        raise RuntimeError(f"{op}: out has {len(out)} tensors, but must have {len(results)}")
    pairs = [(position, y) for position, y in enumerate(results) if y.numel()]
    for position, y in pairs:
        target = out[position]
        if (target.dtype, target.shape, target.device) != (y.dtype, y.shape, y.device):
            raise RuntimeError(
                f"{op}: out[{position}] is {target.dtype} {list(target.shape)} on {target.device}, "
                f"but must be {y.dtype} {list(y.shape)} on {y.device}"
            )
    for position, y in pairs:
        out[position].copy_(y)
    return tuple(out)
