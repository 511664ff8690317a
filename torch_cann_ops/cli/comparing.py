"""Moving tensors as plain bytes, so that no kernel is involved, and comparing their bits."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..samples.tensors import as_bytes


def move(value: Any, device: torch.device | str) -> Any:
    """A tensor on that device, with its strides and offset. Anything else is returned as it is."""
    if not isinstance(value, Tensor):
        return value
    if not value.numel():
        return torch.empty(value.shape, dtype=value.dtype, device=device)
    whole = value.as_strided([value.untyped_storage().nbytes() // value.itemsize], [1], 0)
    moved = whole.view(torch.uint8).to(device, copy=True).view(value.dtype)
    return moved.as_strided(value.shape, value.stride(), value.storage_offset())


def as_list(result: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return [result] if isinstance(result, Tensor) else [*result]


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


def excess_error(got: Tensor, exact: Tensor, tolerance: float) -> str | None:
    """How a result is further from its float64 value than ``PlainOp.tolerance`` allows."""
    got, info = move(got.detach(), "cpu"), torch.finfo(got.dtype)
    relative = tolerance * min(info.eps, torch.finfo(torch.float32).eps) + info.eps / 2
    close = torch.isclose(got.double(), exact, relative, info.smallest_normal * info.eps)
    return _describe(~close, got, exact)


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
