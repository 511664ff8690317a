"""Checks that several ops share. Errors read "op: argument is value, but rule"."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor

from .._torch_private import check_symbolic

FLOAT_DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
INDEX_DTYPES = (torch.int64, torch.int32)


def require(
    condition: Any, message: Callable[[], str], error: type[Exception] = RuntimeError
) -> None:
    """Refuse the call unless a condition on sizes, which may be symbolic, holds."""
    # PyTorch's own check costs microseconds and imports sympy, so plain bools stay out of it.
    if condition is False:
        raise error(message())
    if condition is not True:
        check_symbolic(condition, message, error)


def known(condition: Any) -> bool:
    """Whether a condition on sizes holds; false if it cannot be told until run time."""
    if isinstance(condition, bool):
        return condition
    from torch.fx.experimental import symbolic_shapes  # imports sympy

    if symbolic_shapes.has_free_unbacked_symbols(condition):
        return symbolic_shapes.statically_known_true(condition)
    return bool(condition)


def either(choices: Collection[object]) -> str:
    """``a, b or c``."""
    *others, last = (str(choice) for choice in choices)
    return f"{', '.join(others)} or {last}" if others else last


def check_tensor(
    op: str, name: str, tensor: Tensor, dtypes: Collection[torch.dtype] | None = None
) -> None:
    """Refuse a tensor that is not dense, or has none of the dtypes."""
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        kind = "nested" if tensor.is_nested else "quantized" if tensor.is_quantized else None
        raise RuntimeError(
            f"{op}: {name} is a {kind or tensor.layout} tensor, but must be a plain dense one"
        )
    if dtypes is not None and tensor.dtype not in dtypes:
        raise RuntimeError(f"{op}: {name} has dtype {tensor.dtype}, but must be {either(dtypes)}")


def check_device(
    op: str, name: str, tensor: Tensor, device: torch.device, *, or_cpu: bool = False
) -> None:
    """Refuse an operand that is not on the first argument's device."""
    if tensor.device != device and not (or_cpu and tensor.is_cpu):
        also = " or on the CPU" if or_cpu and device.type != "cpu" else ""
        raise RuntimeError(
            f"{op}: {name} is on {tensor.device}, but must be on the input's device, {device}{also}"
        )


def check_storage(op: str, name: str, tensor: Tensor) -> None:
    """Refuse a tensor that reaches past its storage, as FSDP leaves the parameters it has freed.

    Kernels call this, since fake tensors have no storage.
    """
    extent = tensor.numel()
    if extent and not tensor.is_contiguous():
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        extent = 1 + sum((size - 1) * stride for size, stride in steps)
    have = tensor.untyped_storage().nbytes()
    if extent and have < (need := (tensor.storage_offset() + extent) * tensor.element_size()):
        raise RuntimeError(f"{op}: {name} needs {need} bytes, but its storage has only {have}")


def check_out_dtype(op: str, out_dtype: torch.dtype, dtypes: Collection[torch.dtype]) -> None:
    if out_dtype not in dtypes:
        raise RuntimeError(f"{op}: out_dtype is {out_dtype}, but must be {either(dtypes)}")


def wrap_dim(op: str, dim: int, rank: int) -> int:
    """The non-negative form of ``dim``. As in PyTorch, a 0-d tensor counts as having one dim."""
    bound = rank or 1
    if not -bound <= dim < bound:
        raise IndexError(
            f"{op}: dim is {dim}, but must be in [{-bound}, {bound - 1}] for a {rank}-d x"
        )
    return dim + bound if dim < 0 else dim


def allocate(op: str, like: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """A new contiguous tensor on the device of ``like``."""
    try:
        return like.new_empty(shape, dtype=dtype)
    except RuntimeError as error:
        # Keep the type: callers catch torch.OutOfMemoryError.
        error.args = (f"{op}: cannot allocate a {dtype} result of shape {list(shape)}: {error}",)
        raise
