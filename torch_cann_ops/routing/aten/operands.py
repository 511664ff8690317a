"""What the rules may know about a call's arguments, and PyTorch's promotion of them."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import torch


@dataclasses.dataclass(frozen=True, slots=True)
class Operand:
    """A tensor without its values."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    on_device: bool = True
    device: torch.device | None = None  # not known for one that a rule makes
    pinned: bool = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        dims = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return all(size == 1 or stride == dense for size, stride, dense in dims)

    def size(self, dim: int) -> int:
        return self.shape[dim] if self.shape else 1

    def to(self, dtype: torch.dtype) -> "Operand":
        return dataclasses.replace(self, dtype=dtype)


#: An argument that may be a tensor or a number.
Value = Operand | complex


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))


def dense(dtype: torch.dtype, shape: Sequence[int]) -> Operand:
    """A new contiguous tensor on the device."""
    return Operand(dtype, tuple(shape), dense_strides(shape))


def is_scalar(value: Value) -> bool:
    """Whether torch_npu hands it to CANN as a number, as it does a 0-d tensor on the host."""
    return not isinstance(value, Operand) or not (value.on_device or value.shape)


def is_integral(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex)


def floating(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if is_integral(dtype) else dtype


def dtype_of(value: Value) -> torch.dtype:
    """A number counts as the dtype that PyTorch promotes it from."""
    if isinstance(value, Operand):
        # A number that reaches a kernel as a tensor has been widened on the way.
        widened = is_scalar(value) and value.dtype == torch.float64
        return torch.float32 if widened else value.dtype
    return {bool: torch.bool, int: torch.int64, float: torch.float32}.get(
        type(value), torch.complex64
    )


def _kind(dtype: torch.dtype) -> int:
    return 3 if dtype.is_complex else 2 if dtype.is_floating_point else int(dtype != torch.bool)


def promote(*values: Value) -> torch.dtype:
    """``torch.result_type``: a 0-d tensor or a number counts only if it is of a higher kind."""
    tiers: list[list[torch.dtype]] = [[], [], []]
    for value in values:
        has_dims = isinstance(value, Operand) and bool(value.shape)
        tiers[0 if has_dims else 2 if is_scalar(value) else 1].append(dtype_of(value))
    result, *lesser = (functools.reduce(torch.promote_types, tier) for tier in tiers if tier)
    for dtype in lesser:
        if _kind(dtype) > _kind(result):
            result = torch.promote_types(result, dtype)
    return result


def operands_in(arguments: dict[str, Any]) -> list[Operand]:
    """Every tensor among them, in order, those in lists included."""
    lists = (value if isinstance(value, list) else [value] for value in arguments.values())
    return [value for values in lists for value in values if isinstance(value, Operand)]
