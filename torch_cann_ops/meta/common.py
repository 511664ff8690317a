"""Checks that several ops share. Errors read "op: argument is value, but rule"."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from .._torch_private import check_symbolic

FLOAT_DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
INDEX_DTYPES = (torch.int64, torch.int32)

Shape = tuple[int, ...]
Inference = TypeVar("Inference", bound=Callable[..., Any])

# With 256 calls each, the caches hold a few MiB at the very most.
_MOST_SIZES_CACHED = 128


def remembered(infer: Inference) -> Inference:
    """Cache a pure function of a shape and perhaps more sizes. It is much of a small call."""
    cached = functools.lru_cache(maxsize=256)(infer)

    def look_up(shape: Shape, *args: Any) -> Any:
        sizes = len(args[0]) if args and isinstance(args[0], tuple) else 0
        if (len(shape) + 1) * (sizes + 1) <= _MOST_SIZES_CACHED:
            try:
                return cached(shape, *args)
            except TypeError:  # symbolic sizes have no hash
                pass
        return infer(shape, *args)

    return cast(Inference, look_up)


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


def abridged(values: Sequence[object]) -> str:
    """A list as Python prints it; of a long one, only the ends and the length."""
    if len(values) <= 16:
        return str([*values])
    first, last = str([*values[:8]]), str([*values[-2:]])
    return f"{first[:-1]}, ..., {last[1:]} ({len(values)} entries)"


def check_tensor(
    op: str, name: str, tensor: Tensor, dtypes: Collection[torch.dtype] | None = None
) -> None:
    """Refuse a tensor that is not dense, or has none of the dtypes."""
    if not isinstance(tensor, Tensor):  # the dispatcher lets None through
        raise TypeError(f"{op}: {name} is {tensor!r}, but must be a tensor")
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        kind = "nested" if tensor.is_nested else "quantized" if tensor.is_quantized else None
        raise RuntimeError(
            f"{op}: {name} is a {kind or tensor.layout} tensor, but must be a plain dense one"
        )
    if dtypes is not None and tensor.dtype not in dtypes:
        raise dtype_error(op, name, tensor, dtypes)


def wide_dtypes(x: Tensor) -> tuple[torch.dtype, ...]:
    """Those of an operand that is float32 on a card. Beside a float64 ``x`` it may be that too."""
    return (torch.float32, torch.float64) if x.dtype == torch.float64 else (torch.float32,)


def dtype_error(op: str, name: str, tensor: Tensor, dtypes: Collection[torch.dtype]) -> Exception:
    return RuntimeError(f"{op}: {name} has dtype {tensor.dtype}, but must be {either(dtypes)}")


def check_device(op: str, name: str, tensor: Tensor, x: Tensor, *, or_cpu: bool = False) -> None:
    """Refuse an operand that is not on the device of ``x``, the first argument."""
    if not (tensor.is_cpu and (or_cpu or x.is_cpu)) and tensor.device != x.device:
        also = " or on the CPU" if or_cpu and not x.is_cpu else ""
        raise RuntimeError(
            f"{op}: {name} is on {tensor.device}, but must be on the input's device, "
            f"{x.device}{also}"
        )


def check_storage(op: str, name: str, tensor: Tensor) -> None:
    """Refuse a tensor that reaches past its storage, as FSDP leaves the parameters it has freed.

    Kernels call this, since fake tensors have no storage.
    """
    try:
        have = tensor.untyped_storage().nbytes()
    except NotImplementedError:  # a wrapper made by torch.func
        return
    need = tensor.nbytes if tensor.is_contiguous() else span(tensor) * tensor.itemsize
    if need and (offset := tensor.storage_offset()):
        need += int(offset) * tensor.itemsize
    if have < need:
        raise RuntimeError(f"{op}: {name} needs {need} bytes, but its storage has only {have}")


def span(tensor: Tensor) -> int:
    """How many elements of its storage a non-empty tensor covers, from its first to its last."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return 1 + sum((size - 1) * stride for size, stride in steps)


def check_choice(op: str, name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise RuntimeError(
            f"{op}: {name} is {value!r}, but must be {either([*map(repr, choices)])}"
        )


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
        return like.new_empty(size=shape, dtype=dtype)  # the keyword is quicker to parse
    except RuntimeError as error:
        # Keep the type: callers catch torch.OutOfMemoryError.
        what = f"a {dtype} result of shape {abridged(shape)}"
        error.args = (f"{op}: cannot allocate {what}: {error}",)
        raise


def aligned(tile: Sequence[int], rank: int) -> list[int]:
    """The shape with leading dims of length 1 added, up to ``rank`` dims."""
    return [1] * (rank - len(tile)) + [*tile]


def count_blocks(length: int, block: int) -> int:
    """The last may be short."""
    return (length + block - 1) // block


def at_least_1(size: int) -> int:
    # `sym_max` takes a microsecond to find that a size is a plain int.
    return (size or 1) if isinstance(size, int) else torch.sym_max(size, 1)


def contiguous_strides(shape: Sequence[int]) -> Shape:
    """The strides of a new tensor."""
    strides: Shape = (1,) if shape else ()
    for size in shape[:0:-1]:
        strides = (strides[0] * at_least_1(size), *strides)
    return strides
