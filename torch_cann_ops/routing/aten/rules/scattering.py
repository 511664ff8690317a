"""``scatter`` and its relatives (ops-nn/index/scatter_elements_v2)."""

import math
from typing import Any

import torch

from ..operands import Operand, Value
from ..planning import Call, rule


def _swapped(x: Operand, dim: int) -> list[int]:
    shape = list(x.shape) or [1]
    shape[dim], shape[-1] = shape[-1], shape[dim]
    return shape


def _suits_second_kernel(
    call: Call, x: list[int], index: list[int], src: list[int], dim: int, dtype: torch.dtype
) -> bool:
    """Whether ScatterElementsV2 takes these shapes."""
    last = len(x) - 1
    if call.on("310P"):
        return dim == last == 1 and x[dim] < 48_000 and index[0] >= 3
    if not all(x[d] == index[d] == src[d] for d in range(1, last)):
        return False
    per_element = dtype.itemsize + 4 * (dtype == torch.float16)
    return call.on("910B") or x[dim] <= 50 * (128 * 1024 // per_element)


def _suits_first_kernel(
    call: Call, x: list[int], index: list[int], src: list[int], dim: int, dtype: torch.dtype
) -> bool:
    """Whether ScatterElements takes these shapes on the AI Core."""
    if dtype == torch.bfloat16 or any(a < b for a, b in zip(index, src, strict=False)):
        return False
    same_rest = all(a == b for d, (a, b) in enumerate(zip(x, index, strict=False)) if d != dim)
    if dim != len(x) - 1:
        return math.prod(x) <= 2**21 and math.prod(index) <= (30_000 if same_rest else 5_500)
    block, room = 32 // dtype.itemsize, (96 if call.on("910B") else 128) * 1024
    rows_to_align = block // math.gcd(block, x[dim])
    return not same_rest or rows_to_align == 1 or rows_to_align * -(-x[dim] // block) * 32 <= room


def _run(call: Call, kernel: str, x: Operand, dim: int, index: Operand, src: Value) -> None:
    dim %= max(x.ndim, 1)
    if call.on("950") or not call.takes(kernel, x.dtype):
        return call.run(kernel, x.dtype)
    if call.on("910B") and x.ndim in (2, 3) and dim < x.ndim - 1 and index.strides[-2:] == (1, 0):
        return  # An index that is expanded along the rows has a kernel of its own.
    # Except on the 310P, the dim is first swapped with the last.
    swap = -1 if call.on("310P") else dim
    operands = (x, index, src if isinstance(src, Operand) else index)
    x_shape, index_shape, src_shape = (_swapped(operand, swap) for operand in operands)
    form = (x_shape, index_shape, src_shape, dim if call.on("310P") else len(x_shape) - 1, x.dtype)
    suits = _suits_second_kernel(call, *form) or _suits_first_kernel(call, *form)
    call.run(kernel, x.dtype, slow_for=None if suits else "these shapes")


@rule("scatter")
def _scatter(call: Call, x: Operand, dim: int, index: Operand, **source: Value) -> None:
    call.enter("Scatter" if "src" in source else "ScatterValue", x.dtype)
    if "value" in source and x.shape:
        call.move("BroadcastTo", x.dtype, "spreads the value")
    _run(call, "ScatterElements", x, dim, index, source.get("src", 0))


@rule("scatter_add")
def _scatter_add(call: Call, x: Operand, dim: int, index: Operand, src: Operand) -> None:
    call.enter("ScatterAdd", x.dtype)
    _run(call, "ScatterElements:add", x, dim, index, src)


@rule("scatter_reduce")
def _scatter_reduce(call: Call, x: Operand, reduce: str, include_self: bool, **rest: Any) -> None:
    if call.destination and not call.in_place:
        return call.doubt("The tables have no rule for the out= form of scatter_reduce")
    if call.on("950") or (reduce, include_self, x.dtype) != ("sum", True, torch.float32):
        reason = "torch_npu's scatter_reduce only sums float32 with include_self, before the 950"
        return call.fall_back(reason)
    call.enter("ScatterReduce", x.dtype)
    _run(call, "ScatterElements:add", x, **rest)
