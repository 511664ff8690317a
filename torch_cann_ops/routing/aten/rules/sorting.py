"""Sorting, and the ops that CANN builds on it."""

from typing import Any

import torch

from ..operands import Operand, Value, dense, is_scalar, promote
from ..planning import RULES, Call, Rule, rule

_SIZE_DEPENDS_ON_VALUES = "The host waits to learn how many distinct values there are"


def _run_sort(call: Call, dtype: torch.dtype, length: int, stable_ascending: bool) -> None:
    """ops-math/math/sort/op_api/sort.cpp"""
    slow_for = None
    if call.on("310B"):
        if stable_ascending:
            slow_for = "a stable ascending sort"
        elif length > 100_000:
            slow_for = "a dim of more than 100,000 elements"
    elif length == 1 and not call.on("950"):
        slow_for = "a dim of length 1"
    call.run("Sort", dtype, slow_for=slow_for)


@rule("sort", "argsort")
def _sort(call: Call, x: Operand, dim: int, descending: bool, stable: bool = False) -> None:
    call.enter("Sort", x.dtype)
    if x.size(dim) == 1:
        return
    dtype = torch.uint8 if x.dtype == torch.bool else x.dtype
    if dtype == torch.bfloat16 and not call.on("950"):
        dtype = torch.float32
    call.cast(x.dtype, dtype, x.dtype)
    if dtype == torch.float32 and call.on("910"):
        dtype = torch.float16
    _run_sort(call, dtype, x.size(dim), bool(stable) and not descending)


@rule("topk")
def _topk(call: Call, x: Operand, k: int, dim: int, sorted: bool, **_: Any) -> None:
    call.enter("Topk", x.dtype)
    slow_for = None
    if call.on("910") and x.numel > 32768 and k < 8:
        slow_for = "a k below 8 in more than 32,768 elements"
    short_rows = 65_000 < x.numel < 25_000_000 and x.size(dim) < 22
    if call.on("950") and x.dtype == torch.int64 and short_rows and not sorted:
        slow_for = "many short rows of int64"
    in_float16 = call.on("910") and x.dtype == torch.float32
    call.run("TopKV2", torch.float16 if in_float16 else x.dtype, slow_for=slow_for)


def _order_statistic(entry_point: str) -> Rule:
    def follow(call: Call, x: Operand, dim: int | None = None, **_: Any) -> None:
        call.enter(entry_point, x.dtype)
        length = x.numel if dim is None else x.size(dim)
        if length > 1 or entry_point in ("Kthvalue", "MedianDim"):
            _run_sort(call, x.dtype, length, stable_ascending=True)

    return follow


RULES["kthvalue"] = _order_statistic("Kthvalue")
RULES["median"] = _order_statistic("MedianDim")
RULES["median.default"] = _order_statistic("Median")
RULES["nanmedian"] = _order_statistic("NanMedianDim")
RULES["nanmedian.default"] = _order_statistic("NanMedian")


@rule("_unique", "_unique2")
def _unique(call: Call, x: Operand, **arguments: Any) -> None:
    call.enter("Unique2" if "return_counts" in arguments else "Unique", x.dtype)
    call.run("UniqueWithCountsAndSorting", x.dtype)
    call.wait(_SIZE_DEPENDS_ON_VALUES)


@rule("unique_dim")
def _unique_dim(call: Call, x: Operand, **_: Any) -> None:
    call.enter("UniqueDim", x.dtype)
    call.run("UniqueDim", x.dtype)
    call.wait(_SIZE_DEPENDS_ON_VALUES)


@rule("unique_consecutive")
def _unique_consecutive(
    call: Call, x: Operand, return_inverse: bool, dim: int | None, **_: Any
) -> None:
    call.enter("UniqueConsecutive", x.dtype)
    slow_for = "return_inverse" if return_inverse else None if dim is None else "a given dim"
    call.run("UniqueConsecutive", x.dtype, slow_for=slow_for)
    call.wait(_SIZE_DEPENDS_ON_VALUES)


@rule("isin")
def _isin(call: Call, assume_unique: bool, invert: bool, **values: Value) -> None:
    elements, tests = values.values()
    dtype = promote(elements, tests)
    if not (isinstance(elements, Operand) and isinstance(tests, Operand)):
        call.enter("IsInScalarTensor" if is_scalar(elements) else "IsInTensorScalar", dtype)
        return call.run("Equal", dtype)
    # PyTorch's own threshold, below which it compares every pair.
    if tests.numel < int(10 * elements.numel**0.145):
        call.then("ne" if invert else "eq", x=elements, other=tests)
        return call.then("any", x=dense(torch.bool, (*elements.shape, tests.numel)))
    for operand in () if assume_unique else (elements, tests):
        call.then("_unique", x=operand)
    joined = dense(dtype, [elements.numel + tests.numel])
    call.then("sort", x=joined, dim=0, descending=False, stable=True)
    call.run("ScatterUpdate", torch.bool)


@rule("bucketize")
def _bucketize(call: Call, x: Value, boundaries: Operand, **_: Any) -> None:
    dtype = promote(boundaries, x)
    if not (call.on("950") and call.accepts("Bucketize", dtype)):
        return call.then("searchsorted", sorted_sequence=boundaries, x=x)
    call.enter("Bucketize", dtype)
    call.cast_all(dtype, x, boundaries)
