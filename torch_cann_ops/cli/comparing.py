"""Moving tensors as plain bytes, so that no kernel is involved, and comparing their bits."""

from typing import Any

import torch
from torch import Tensor

from ..nested import map_tensors
from ..samples.calls import Call
from ..samples.tensors import as_bytes
from ..samples.tolerance import Tolerance


def move(value: Any, device: torch.device | str) -> Any:
    """A tensor on that device, with its strides and offset. Anything else is returned as it is."""
    if not isinstance(value, Tensor):
        return value
    if not value.numel():
        return torch.empty(value.shape, dtype=value.dtype, device=device)
    whole = value.as_strided([value.untyped_storage().nbytes() // value.itemsize], [1], 0)
    moved = whole.view(torch.uint8).to(device, copy=True).view(value.dtype)
    return moved.as_strided(value.shape, value.stride(), value.storage_offset())


def move_call(call: Call, device: torch.device | str) -> Call:
    """The call on copies of its tensors, which an op may then write to."""
    args, kwargs = map_tensors(lambda tensor: move(tensor, device), (call.args, call.kwargs))
    return Call(*args, **kwargs)


def difference(got: Tensor, want: Tensor, *, nan_payloads: bool = False) -> str | None:
    """How a result differs from the reference, if it does."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"it is {got.dtype} {[*got.shape]}, not {want.dtype} {[*want.shape]}"
    if not want.numel():
        return None
    got = move(got, "cpu")
    differs = (as_bytes(got) != as_bytes(want)).any(-1)
    if not nan_payloads and want.is_floating_point() and want.itemsize > 1:
        differs &= ~(got.isnan() & want.isnan())
    return _describe(differs, got, want)


def excess_error(
    got: Tensor, exact: Tensor, tolerance: Tolerance, operand: torch.dtype
) -> str | None:
    """How a result is further from its float64 value than the tolerance allows."""
    got = move(got.detach(), "cpu")
    return _describe(tolerance.exceeded(got, exact, operand), got, exact)


def _describe(differs: Tensor, got: Tensor, want: Tensor) -> str | None:
    if not differs.any():
        return None
    examples = (
        f"{index} is {_show(got[tuple(index)])}, not {_show(want[tuple(index)])}"
        for index in differs.nonzero()[:3].tolist()
    )
    return f"{int(differs.sum())} of {differs.numel()} elements differ: {'; '.join(examples)}"


def _show(element: Tensor) -> str:
    bits = bytes(reversed(as_bytes(element).tolist())).hex()
    return f"{element.item()} (0x{bits})"
