from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..formats import INT8, MX_BLOCK, MX_PAIR
from .common import aligned, check_device, check_tensor, count_blocks, known, require
from .products import (
    SCALE_DTYPES,
    DtypeName,
    Encoding,
    check_bias,
    check_encoding,
    check_mx,
    check_partners,
    check_scale,
    require_shape,
    result_dtype,
)

OP = "quant_matmul"
_WIDE_FLOATS = (torch.float32, torch.float64)


class Plan(NamedTuple):
    x1: Encoding
    x2: Encoding
    dtype: torch.dtype
    #: Whether ``scale`` reaches the card packed, by the caller or by torch_npu.
    is_packed: bool


def check(
    x1: Tensor,
    x2: Tensor,
    scale: Tensor,
    offset: Tensor | None,
    pertoken_scale: Tensor | None,
    bias: Tensor | None,
    output_dtype: DtypeName,
    x1_dtype: DtypeName,
    x2_dtype: DtypeName,
    pertoken_scale_dtype: DtypeName,
    scale_dtype: DtypeName,
    group_sizes: Sequence[int] | None,
    **_: Any,
) -> Plan:
    left, right = _check_operands(x1, x2, x1_dtype, x2_dtype)
    is_mx = check_scale(OP, "scale", scale, scale_dtype, SCALE_DTYPES)
    tokens_are_mx = pertoken_scale is not None and check_scale(
        OP, "pertoken_scale", pertoken_scale, pertoken_scale_dtype, _WIDE_FLOATS
    )
    check_mx(OP, "pertoken_scale", left.form, tokens_are_mx, is_mx)
    others = {"x2": x2, "scale": scale, "offset": offset, "pertoken_scale": pertoken_scale}
    for name, tensor in {**others, "bias": bias}.items():
        if tensor is not None:
            check_device(OP, name, tensor, x1)
    *batch, m, n = _result_shape(left.shape_of(x1), right.shape_of(x2))

    if pertoken_scale is not None and (is_mx or min(scale.dim(), pertoken_scale.dim()) >= 2):
        left, right = _check_blocks(left, right, x1, x2, pertoken_scale, scale, group_sizes, is_mx)
    else:
        require_shape(OP, "scale", scale, (n,), (1,), why="for each column of x2 or for all")
        if pertoken_scale is not None:
            why = "for each row of x1 or for all"
            require_shape(OP, "pertoken_scale", pertoken_scale, (m,), (1,), why=why)
        if any(group_sizes or ()):
            raise RuntimeError(f"{OP}: group_sizes is {group_sizes}, but the scales have no blocks")

    is_integer = left.form == INT8 and left.block is None
    dtype = result_dtype(OP, torch.int8 if output_dtype is None else output_dtype, is_integer)
    if pertoken_scale is not None and not dtype.is_floating_point:
        raise RuntimeError(f"{OP}: pertoken_scale needs a float output_dtype, but that is {dtype}")
    if bias is not None:
        check_bias(OP, "bias", bias, is_integer, dtype)
        shapes = [(n,), (1, n), *[(*batch, 1, n)] * (len(batch) == 1)]
        require_shape(OP, "bias", bias, *shapes, why="an entry for each column of x2")
    if offset is not None:
        if dtype != torch.int8:
            raise RuntimeError(f"{OP}: offset needs an output_dtype of int8, but that is {dtype}")
        check_tensor(OP, "offset", offset, _WIDE_FLOATS)
        require_shape(OP, "offset", offset, (n,), (1,), why="for each column of x2 or for all")

    stays_float = dtype == torch.int32 or (
        dtype == torch.bfloat16 and x1.dtype == torch.int8 and x1_dtype is None
    )
    is_packed = pertoken_scale is None and scale.dtype in _WIDE_FLOATS and not stays_float
    return Plan(left, right, dtype, is_packed or scale.dtype in (torch.int64, torch.uint64))


def _check_operands(
    x1: Tensor, x2: Tensor, x1_dtype: DtypeName, x2_dtype: DtypeName
) -> tuple[Encoding, Encoding]:
    left = check_encoding(OP, "x1", x1, "x1_dtype", x1_dtype)
    if left.form is None:
        raise RuntimeError(f"{OP}: x1 has dtype {x1.dtype}, but must be quantised")
    check_tensor(OP, "x2", x2)
    if (x1.dtype, x2.dtype) == (torch.float8_e4m3fn, torch.float32):
        raise NotImplementedError(f"{OP}: x2 holds 4-bit codes in float32, which this twin lacks")
    right = check_encoding(OP, "x2", x2, "x2_dtype", x2_dtype)
    check_partners(OP, "x2", left.form, right.form)
    return left, right


def _result_shape(first: list[int], second: list[int]) -> list[int]:
    def mismatch() -> str:
        return (
            f"{OP}: x1 and x2 hold values of shapes {first} and {second}, but must hold "
            "[..., M, K] and [..., K, N], whose leading dims broadcast"
        )

    require(min(len(first), len(second)) >= 2 and first[-1] == second[-2], mismatch)
    rank, batch = max(len(first), len(second)), []
    for a, b in zip(aligned(first, rank)[:-2], aligned(second, rank)[:-2], strict=True):
        require(known(a == 1) or known(b == 1) or a == b, mismatch)
        batch.append(b if known(a == 1) else a)
    return [*batch, first[-2], second[-1]]


def _check_blocks(
    left: Encoding,
    right: Encoding,
    x1: Tensor,
    x2: Tensor,
    pertoken_scale: Tensor,
    scale: Tensor,
    group_sizes: Sequence[int] | None,
    is_mx: bool,
) -> tuple[Encoding, Encoding]:
    (*x1_batch, m, k), (*x2_batch, _, n) = left.shape_of(x1), right.shape_of(x2)
    sizes = [*(group_sizes or (0, 0, 0))]
    if len(sizes) != 3 or min(sizes) < 0:
        raise RuntimeError(f"{OP}: group_sizes is {sizes}, but must be 3 sizes, for M, N and K")
    if is_mx:
        rows, columns, depth = 1, 1, MX_BLOCK
        if any(size not in (0, mx) for size, mx in zip(sizes, (rows, columns, depth), strict=True)):
            raise RuntimeError(f"{OP}: group_sizes is {sizes}, but must be [1, 1, 32] for MX")
        pairs = count_blocks(k, MX_PAIR)
        shapes: list[tuple[int, ...]] = [(m, pairs, 2), (pairs, n, 2)]
    else:
        check_tensor(OP, "scale", scale, _WIDE_FLOATS)
        counts = (pertoken_scale.shape[-2], scale.shape[-1], scale.shape[-2])
        rows, columns, depth = (
            size or _infer_block(length, count)
            for size, length, count in zip(sizes, (m, n, k), counts, strict=True)
        )
        steps = count_blocks(k, depth)
        shapes = [(count_blocks(m, rows), steps), (steps, count_blocks(n, columns))]
    why = f"for blocks of [M, N, K] = {[rows, columns, depth]}"
    require_shape(OP, "pertoken_scale", pertoken_scale, (*x1_batch, *shapes[0]), shapes[0], why=why)
    require_shape(OP, "scale", scale, (*x2_batch, *shapes[1]), shapes[1], why=why)
    return left._replace(block=(rows, depth)), right._replace(block=(depth, columns))


def _infer_block(length: int, count: int) -> int:
    if known(length == count):
        return 1
    require(
        count > 0 and length > 0 and length % count == 0,
        lambda: f"{OP}: group_sizes must give the size of the {count} blocks in a dim of {length}",
    )
    return length // count
