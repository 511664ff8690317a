"""Reductions and scans."""

import math
from typing import Any

import torch

from ..operands import Operand, dense, is_integral
from ..planning import RULES, Call, Rule, rule

_EXACT_IN_FLOAT32 = 2**24


def _accumulator(call: Call, x: Operand, dtype: torch.dtype | None) -> torch.dtype:
    """PyTorch adds up integers as int64, unless it is told otherwise."""
    if call.destination:
        return dtype or call.destination.dtype
    return dtype or (torch.int64 if is_integral(x.dtype) else x.dtype)


@rule("sum")
def _sum(
    call: Call, x: Operand, dim: Any = None, dtype: torch.dtype | None = None, **_: Any
) -> None:
    dtype = computed = _accumulator(call, x, dtype)
    call.enter("ReduceSum", dtype, x.dtype)
    if not x.shape:
        return call.cast(x.dtype, dtype)
    length = math.prod(map(x.size, dim)) if dim else x.numel
    if (x.dtype, dtype) == (torch.bool, torch.int64) and length < _EXACT_IN_FLOAT32:
        computed = torch.float32
    call.cast(x.dtype, computed, dtype)
    if computed != torch.bool:
        call.run("ReduceSum", computed)


@rule("count_nonzero")
def _count_nonzero(call: Call, x: Operand, dim: Any = None) -> None:
    call.then("ne", x=x, other=0)
    call.then("sum", x=dense(torch.bool, x.shape), dim=[dim] if isinstance(dim, int) else dim)


@rule("nansum")
def _nansum(call: Call, x: Operand, dtype: torch.dtype | None = None, **_: Any) -> None:
    dtype = _accumulator(call, x, dtype)
    call.enter("ReduceNansum", x.dtype, dtype)
    call.cast(x.dtype, dtype)
    call.run("ReduceSum", dtype)


@rule("mean")
def _mean(call: Call, x: Operand, dtype: torch.dtype | None = None, **_: Any) -> None:
    dtype = dtype or x.dtype
    call.enter("Mean", dtype)
    call.cast(x.dtype, dtype)
    call.run("ReduceMean", dtype)
    call.result(dtype)


@rule("prod")
def _prod(
    call: Call, x: Operand, dim: int | None = None, dtype: torch.dtype | None = None, **_: Any
) -> None:
    dtype = _accumulator(call, x, dtype)
    call.enter("Prod" if dim is None else "ProdDim", dtype, x.dtype)
    call.cast(x.dtype, dtype)
    call.run("ReduceProd", dtype)


def _extremum(entry_point: str, for_bool: torch.dtype, *kernels: str) -> Rule:
    def follow(call: Call, x: Operand, **_: Any) -> None:
        call.enter(entry_point, x.dtype)
        if not x.shape and entry_point not in ("Max", "Min"):
            return
        dtype = for_bool if x.dtype == torch.bool else x.dtype
        call.cast(x.dtype, dtype, x.dtype)
        for kernel in kernels:
            call.run(kernel, dtype)

    return follow


RULES["amax"] = _extremum("Amax", torch.float32, "ReduceMax")
RULES["amin"] = _extremum("Amin", torch.float32, "ReduceMin")
RULES["max.default"] = _extremum("Max", torch.float32, "ReduceMax")
RULES["min.default"] = _extremum("Min", torch.float32, "ReduceMin")
RULES["aminmax"] = RULES["_aminmax"] = _extremum("Aminmax", torch.uint8, "ReduceMin", "ReduceMax")


def _running_extremum(name: str) -> Rule:
    def follow(call: Call, x: Operand, **_: Any) -> None:
        if not x.shape:
            return call.then("fill", x=x)
        call.enter(name, x.dtype)
        dtype = torch.uint8 if x.dtype == torch.bool else x.dtype
        if name == "Cummin" and dtype.itemsize == 1 and call.on("950"):
            dtype = torch.float16
        call.cast(x.dtype, dtype, x.dtype)
        call.run(name, dtype)

    return follow


RULES["cummax"] = RULES["_cummax_helper"] = _running_extremum("Cummax")
RULES["cummin"] = RULES["_cummin_helper"] = _running_extremum("Cummin")


def _with_indices(entry_point: str) -> Rule:
    def follow(call: Call, x: Operand, **_: Any) -> None:
        call.enter(entry_point, x.dtype)
        if x.dtype == torch.bool or (x.dtype == torch.int64 and call.on("310P", "310B")):
            call.cast(x.dtype, torch.float32, x.dtype)

    return follow


RULES["max.dim"] = RULES["max.dim_max"] = _with_indices("MaxDim")
RULES["min.dim"] = RULES["min.dim_min"] = _with_indices("MinDim")


@rule("argmax")
def _argmax(call: Call, x: Operand, **_: Any) -> None:
    call.enter("ArgMax", x.dtype)
    call.run("ArgMaxV2", x.dtype)


@rule("argmin")
def _argmin(call: Call, x: Operand, dim: int | None, **_: Any) -> None:
    call.enter("ArgMin", x.dtype)
    dtype = torch.int64 if is_integral(x.dtype) else x.dtype
    if x.shape or dim is None:
        call.cast(x.dtype, dtype)
        call.run("ArgMin", dtype)


def _truth(entry_point: str) -> Rule:
    def follow(call: Call, x: Operand, dim: Any = None, **_: Any) -> None:
        # With no dims to reduce, PyTorch only casts.
        call.enter("InplaceCopy" if dim == [] else entry_point, x.dtype)
        call.cast(x.dtype, torch.bool)

    return follow


RULES["any"] = RULES["_is_any_true"] = _truth("Any")
RULES["all"] = RULES["_is_all_true"] = _truth("All")


@rule("linalg_vector_norm", "norm")
def _norm(call: Call, x: Operand, dtype: torch.dtype | None = None, **arguments: Any) -> None:
    dtype = dtype or x.dtype
    call.enter("LinalgVectorNorm" if "ord" in arguments else "Norm", x.dtype, dtype)
    if torch.float64 in (x.dtype, dtype) or not call.on("910B", "950"):
        call.cast(x.dtype, torch.float32, dtype)


def _spread(entry_point: str) -> Rule:
    def follow(call: Call, x: Operand, correction: float | None = None, **_: Any) -> None:
        if correction is not None and not float(correction).is_integer():
            return call.fall_back("torch_npu has no kernel for a correction that is not whole")
        call.enter(entry_point, x.dtype)
        call.result(x.dtype)

    return follow


RULES["var"] = _spread("VarCorrection")
RULES["std"] = _spread("Std")
RULES["var_mean"] = _spread("VarMean")
RULES["std_mean"] = _spread("StdMeanCorrection")


@rule("cumsum")
def _cumsum(call: Call, x: Operand, dtype: torch.dtype | None = None, **_: Any) -> None:
    dtype = _accumulator(call, x, dtype)
    call.enter("Cumsum", dtype)
    call.cast(x.dtype, dtype)
    call.run("Cumsum", dtype)


@rule("cumprod")
def _cumprod(call: Call, x: Operand, dtype: torch.dtype | None = None, **_: Any) -> None:
    dtype = _accumulator(call, x, dtype)
    call.enter("Cumprod", x.dtype, dtype)
    call.cast(x.dtype, dtype)
    call.run("Cumprod", dtype)


@rule("bincount")
def _bincount(call: Call, x: Operand, weights: Operand | None, **_: Any) -> None:
    call.enter("Bincount", x.dtype)
    call.wait("The host waits for the largest value, which sets the result's length")
    call.run("ReduceMax", x.dtype)
    call.cast(x.dtype, torch.int32)
    counts_in_float32 = weights is None or weights.dtype == torch.float32
    call.run("Bincount", torch.float32 if counts_in_float32 else torch.float64)


@rule("histc")
def _histc(call: Call, x: Operand, min: float, max: float, **_: Any) -> None:
    call.enter("Histc", x.dtype)
    if min == max:
        call.wait("The host waits for the least and greatest values, since no range is given")
        call.run("ReduceMin", x.dtype)
    call.run("Histogram", x.dtype)
    call.cast(torch.int32, x.dtype)


@rule("_linalg_check_errors")
def _check_errors(call: Call, info: Operand, **_: Any) -> None:
    call.then("any", x=info)
    call.wait("The host waits to learn whether the factorisation failed")
