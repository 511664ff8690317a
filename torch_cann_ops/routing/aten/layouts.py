"""The kernels that CANN adds to read or write a tensor that is not contiguous.

From ops-math/conversion/contiguous and ops-math/conversion/view_copy.
"""

import itertools
import math

from .operands import Operand, dense_strides


def _moving_dims(x: Operand) -> list[tuple[int, int]]:
    """The stride and size of each dim that steps through memory."""
    dims = zip(x.strides, x.shape, strict=True)
    return [(stride, size) for stride, size in dims if stride and size != 1]


def _is_dense(dims: list[tuple[int, int]]) -> bool:
    return tuple(stride for stride, _ in dims) == dense_strides([size for _, size in dims])


def _slicing_kernel(dims: list[tuple[int, int]]) -> str | None:
    """The kernel that cuts these dims, outermost first, out of a dense tensor, if one does."""
    if len(dims) == 1:
        return "Slice"
    pairs = list(itertools.pairwise(dims))
    if any(outer < inner * (size - 1) for (outer, _), (inner, size) in pairs):
        return None
    last_stride, last_size = dims[-1]
    if last_stride == 1 and not any(outer % inner for (outer, _), (inner, _) in pairs):
        return "Slice"
    row = math.gcd(*(stride for stride, _ in dims[:-1]))
    return "StridedSlice" if row > 1 and row >= last_stride * last_size else None


def kernels_to_read(x: Operand) -> list[str]:
    if x.is_contiguous:
        return []
    dims = _moving_dims(x)
    in_memory = sorted(dims, reverse=True)
    kernels = []
    if not _is_dense(in_memory):
        if not (slicing := _slicing_kernel(in_memory)):
            return ["AsStrided"]
        kernels.append(slicing)
    if dims != in_memory:
        kernels.append("Transpose")
    if any(stride == 0 and size > 1 for stride, size in zip(x.strides, x.shape, strict=True)):
        kernels.append("BroadcastTo")
    return kernels


def is_permuted(x: Operand) -> bool:
    """Whether it is dense with its dims in another order, so that Transpose can write it."""
    return 0 not in x.strides and _is_dense(sorted(_moving_dims(x), reverse=True))


def _runs(x: Operand) -> tuple[int, int] | None:
    """How many dims are left when adjacent ones merge, and the length of the innermost run."""
    count, innermost, size, stride = 1, 0, 1, 1
    for next_size, next_stride in zip(reversed(x.shape), reversed(x.strides), strict=True):
        if next_stride == size * stride:
            size *= next_size
            continue
        innermost = innermost or size
        if next_stride < innermost:
            return None
        count, size, stride = count + 1, next_size, next_stride
    return count, innermost


def _is_interleaved(x: Operand) -> bool:
    """The two 3-d forms that ViewCopy takes if they fit the core's 192 KiB buffer."""
    if x.ndim != 3 or x.strides[1] != 1:
        return False
    (outer, rows, columns), (outer_stride, _, column_stride) = x.shape, x.strides
    block, buffer = 32 // x.dtype.itemsize, 192 * 1024 // x.dtype.itemsize
    pairs = columns == 2 and column_stride == rows and 4 * rows < buffer
    if pairs and (2 * rows % block == 0 or outer_stride - 2 * rows >= block):
        return True
    single = outer == outer_stride == 1 and rows * (columns + 1) < buffer
    return single and (rows % block == 0 or column_stride - rows >= block)


def suits_view_copy(x: Operand) -> bool:
    """Whether ViewCopy writes these strides on the AI Core, before the 950."""
    if _is_interleaved(x):
        return True
    if (runs := _runs(x)) is None:
        return False
    if runs[0] in (3, 4) and runs[1] >= 32:
        return True
    # Otherwise it must be one stretch of memory with one gap, repeated evenly.
    gaps = [stride - dense for stride, dense in zip(x.strides, dense_strides(x.shape), strict=True)]
    last = max(dim for dim, gap in enumerate(gaps) if gap)
    return all(gaps[dim] == gaps[dim + 1] * x.shape[dim + 1] for dim in range(last))
