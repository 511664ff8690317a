"""A typed, documented function for each op.

Every result is a new contiguous tensor, whose bits depend on neither the device nor the number of
threads. Inputs may have any strides.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .meta.grouped_quant_max import check_format


def argmin(
    x: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """The index of the smallest element along a dim, as :func:`torch.argmin` gives it.

    The first NaN wins, a tie gives the lowest index, and -0.0 ties with 0.0.

    Args:
        x: a float16, bfloat16, float32, float64, uint8 or signed integer tensor.
        dim: the dim to reduce, which must not be empty. ``None`` reduces all of ``x``, counting in
            row-major order.
        keepdim: whether the result keeps the reduced dims, with length 1.
        out_dtype: ``torch.int64`` (the default) or ``torch.int32``.

    Example:
        >>> argmin(torch.tensor([4.0, 1.0, 1.0]), dim=0)
        tensor(1)
    """
    index: Tensor = torch.ops.cann.argmin.default(x, dim, keepdim, out_dtype=out_dtype)
    return index


def broadcast_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    """A copy of ``x``, broadcast to ``shape``. Unlike :func:`torch.broadcast_to`, never a view.

    Args:
        x: a tensor of any dtype.
        shape: aligned with that of ``x`` on the right. -1 keeps a dim of ``x``, and on a new
            leading dim means 1.

    Example:
        >>> broadcast_to(torch.tensor([1, 2]), (2, -1))
        tensor([[1, 2],
                [1, 2]])
    """
    result: Tensor = torch.ops.cann.broadcast_to.default(x, shape)
    return result


def split_v(x: Tensor, size_splits: Sequence[int] | Tensor, dim: int | Tensor = 0) -> list[Tensor]:
    """Copies of consecutive pieces of ``x``. Unlike :func:`torch.split`, never views.

    Args:
        x: a tensor of any dtype, with at least one dim.
        size_splits: the pieces' lengths, which must total that of the dim. One may be -1, and takes
            what is left. A tensor selects :func:`split_v_dynamic`.
        dim: the dim to split. A tensor selects :func:`split_v_dynamic_dim`.

    Example:
        >>> split_v(torch.arange(5), [2, -1])
        [tensor([0, 1]), tensor([2, 3, 4])]
    """
    if not isinstance(size_splits, Tensor) and hasattr(size_splits, "tolist"):  # a NumPy array
        size_splits = size_splits.tolist()
    if isinstance(dim, Tensor):
        if isinstance(size_splits, Sequence):
            # An empty list would become a float tensor, and be refused for the wrong reason.
            dtype = None if size_splits else torch.int64
            size_splits = torch.tensor(size_splits, dtype=dtype, device="cpu")
        return split_v_dynamic_dim(x, size_splits, dim)
    if isinstance(size_splits, Tensor):
        return split_v_dynamic(x, size_splits, dim)
    pieces: list[Tensor] = torch.ops.cann.split_v.default(x, size_splits, dim)
    return pieces


def split_v_dynamic(x: Tensor, size_splits: Tensor, dim: int = 0) -> list[Tensor]:
    """:func:`split_v` with sizes that are known only at run time.

    ``size_splits`` is 1-d, int32 or int64, on the CPU or on the device of ``x``; reading it from a
    device waits for the stream. While tracing, each piece's ``dim`` has an unbacked size.
    """
    pieces: list[Tensor] = torch.ops.cann.split_v_dynamic.default(x, size_splits, dim)
    return pieces


def split_v_dynamic_dim(x: Tensor, size_splits: Tensor, dim: Tensor) -> list[Tensor]:
    """:func:`split_v_dynamic` with the dim, too, in a tensor, which has one element.

    While tracing, every dim of each piece has an unbacked size.
    """
    pieces: list[Tensor] = torch.ops.cann.split_v_dynamic_dim.default(x, size_splits, dim)
    return pieces


def div(x: Tensor, divisor: Tensor, *, out_dtype: torch.dtype | None = None) -> Tensor:
    """``x`` over ``divisor`` tiled to the shape of ``x``, as in ggml's DIV.

    The quotient is taken in float32, or in float64 if an operand is, and rounded once.

    Args:
        x: a float16, bfloat16, float32 or float64 tensor.
        divisor: of any of those dtypes. It aligns with ``x`` on the right, and each of its dims
            divides the matching one. It is tiled like :meth:`torch.Tensor.repeat`.
        out_dtype: one of those dtypes; by default that of ``x``.

    Example:
        >>> div(torch.tensor([2.0, 4.0, 6.0, 8.0]), torch.tensor([2.0, 4.0]))
        tensor([1., 1., 3., 2.])
    """
    quotient: Tensor = torch.ops.cann.div.default(x, divisor, out_dtype=out_dtype)
    return quotient


def grouped_quant_max(
    x: Tensor,
    scale: Tensor,
    group_list: Tensor,
    round_mode: str | None = None,
    dst_type: int | torch.dtype = 35,
    *,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[Tensor, Tensor]:
    """Quantise groups of rows to 8 bits, and find each group's largest magnitude, in one pass.

    For the rows of group ``g``, ``y = cast(float32(x) * scale[g])`` and ``amax[g] = max(abs(x))``.
    The cast rounds once and saturates, infinity included; NaN becomes 0.

    Args:
        x: a float16, bfloat16 or float32 tensor with at least 2 dims. Rows are dim 0.
        scale: float32 ``[G]``, which multiplies.
        group_list: int64 or int32 ``[G]``, on the CPU or on the device of ``x``. Its values are
            checked on the CPU always, and on a device under ``settings(check_values=True)``.
        round_mode: ``"rint"`` for E4M3FN and E5M2; ``"round"`` (the default) or ``"hybrid"`` for
            HiFloat8.
        dst_type: ``torch.float8_e5m2`` (the default), ``torch.float8_e4m3fn`` or
            :data:`hifloat8`, or CANN's or torch_npu's number for one of them.
        group_list_type: 0 if ``group_list`` holds cumulative end rows, 1 if it holds row counts.
        padded: whether the groups may stop short of the last row. The rows left over are quantised
            with scale 0, and enter no ``amax``.

    Returns:
        ``y``, in the float8 dtype or, for HiFloat8, as uint8; and ``amax``, ``[G]`` in the dtype of
        ``x``, which is 0 for an empty group. Neither is differentiable.

    Example:
        >>> x = torch.tensor([[1.0, -3.0], [0.5, 300.0]])
        >>> scale, ends = torch.tensor([1.0, 2.0]), torch.tensor([1, 2])
        >>> y, amax = grouped_quant_max(x, scale, ends, dst_type=torch.float8_e4m3fn)
        >>> y.float().tolist(), amax.tolist()
        ([[1.0, -3.0], [1.0, 448.0]], [3.0, 300.0])
    """
    if isinstance(dst_type, torch.dtype):
        # The dispatcher would turn it into a number, and torch.uint5 to uint7 into CANN's 34 to 36.
        check_format("grouped_quant_max", dst_type, round_mode)
    results: tuple[Tensor, Tensor] = torch.ops.cann.grouped_quant_max.default(
        x, scale, group_list, round_mode, dst_type, group_list_type=group_list_type, padded=padded
    )
    return results


def grouped_dequant(
    y: Tensor,
    scale: Tensor,
    group_list: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    group_list_type: int = 0,
    padded: bool = False,
) -> Tensor:
    """Undo :func:`grouped_quant_max`: ``float32(y) / scale[g]``, rounded once to ``out_dtype``.

    Pass the ``scale`` and the groups that made ``y``. Padding, and a group whose scale is 0,
    give 0. The result is not differentiable.

    Args:
        y: a float8_e4m3fn or float8_e5m2 tensor, or HiFloat8 as uint8, with at least 2 dims.
        out_dtype: float16, bfloat16, float32 (the default) or float64.

    Example:
        >>> y = torch.tensor([[1.0, -3.0], [1.0, 448.0]]).to(torch.float8_e4m3fn)
        >>> grouped_dequant(y, torch.tensor([1.0, 2.0]), torch.tensor([1, 2])).tolist()
        [[1.0, -3.0], [0.5, 224.0]]
    """
    values: Tensor = torch.ops.cann.grouped_dequant.default(
        y, scale, group_list, out_dtype=out_dtype, group_list_type=group_list_type, padded=padded
    )
    return values
