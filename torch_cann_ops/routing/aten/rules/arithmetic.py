"""Elementwise ops of two or three operands, any of which but one may be a number."""

from typing import Any

import torch

from ..operands import Operand, Value, dtype_of, floating, is_integral, is_scalar, promote
from ..planning import RULES, Call, Rule, rule


def _enter(call: Call, for_tensors: str, for_number: str, *values: Value) -> None:
    """Enters the function for this form of call, which checks each tensor's dtype."""
    tensors = [value for value in values if isinstance(value, Operand) and not is_scalar(value)]
    entry_point = for_tensors if len(tensors) == len(values) else for_number
    call.enter(entry_point, *(tensor.dtype for tensor in tensors or call.operands))


def _compute(call: Call, kernel: str, dtype: torch.dtype, *values: Value | None) -> None:
    call.cast_all(dtype, *values)
    call.run(kernel, dtype)


def _widened(call: Call, x: Value, other: Value) -> torch.dtype:
    """Before the 950, many functions take an integer number for an int64 operand."""
    dtype = promote(x, other)
    numbers = [dtype_of(value) for value in (x, other) if is_scalar(value)]
    widens = is_integral(dtype) and torch.int64 in numbers and not call.on("950")
    return torch.int64 if widens else dtype


def _additive(for_tensors: str, for_number: str, kernel: str) -> Rule:
    def follow(call: Call, x: Value, other: Value, alpha: complex = 1) -> None:
        _enter(call, for_tensors, for_number, x, other)
        dtype = promote(x, other)
        _compute(call, kernel, dtype, x, other)
        if alpha != 1:
            call.run("Mul", dtype)
        call.result(dtype)

    return follow


RULES["add"] = _additive("Add", "Adds", "Add")
RULES["sub"] = _additive("Sub", "Subs", "Sub")
RULES["rsub"] = _additive("Rsub", "Rsubs", "Sub")


def _widens_complex(call: Call, dtype: torch.dtype, *values: Value) -> bool:
    """Before the 950, a float number counts as float64 beside a complex tensor."""
    inexact = any(is_scalar(value) and not is_integral(dtype_of(value)) for value in values)
    return dtype.is_complex and inexact and not call.on("950")


@rule("mul")
def _mul(call: Call, x: Value, other: Value) -> None:
    dtype = promote(x, other)
    tensors = [operand for operand in call.operands if not is_scalar(operand)] or call.operands
    strided = call.on("950") and not call.in_place and all(t.ndim <= 4 for t in tensors)
    call.enter("Mul" if len(tensors) == 2 else "Muls", *(t.dtype for t in tensors), strided=strided)
    computed = torch.complex128 if _widens_complex(call, dtype, x, other) else dtype
    _compute(call, "Mul", computed, x, other)
    call.result(computed, dtype)


@rule("div")
def _div(call: Call, x: Value, other: Value, rounding_mode: str | None = None) -> None:
    dtype = promote(x, other)
    if rounding_mode is None:
        _enter(call, "Div", "Divs", x, other)
        whole = not is_scalar(other) and dtype in (torch.bool, torch.int32)
        computed = dtype if whole and call.takes("RealDiv", dtype) else floating(dtype)
        _compute(call, "RealDiv", computed, x, other)
        return call.result(floating(dtype))
    _enter(call, "DivMod", "DivMods", x, other)
    if rounding_mode == "floor":
        narrow = call.on("950") and dtype == torch.int16
        kernel, computed = "FloorDiv", torch.int32 if narrow else _widened(call, x, other)
    elif call.on("950"):
        kernel, computed = "TruncateDiv", dtype
    else:
        kernel, computed = "RealDiv", dtype if dtype.is_complex else torch.float32
    _compute(call, kernel, computed, x, other)
    call.result(computed, dtype)


def _accumulating(name: str) -> Rule:
    def follow(call: Call, x: Operand, tensor1: Operand, tensor2: Operand, **_: Any) -> None:
        _enter(call, name, name, x, tensor1, tensor2)
        dtype = promote(x, tensor1, tensor2)
        _compute(call, name, dtype, x, tensor1, tensor2)
        call.result(dtype)

    return follow


RULES["addcmul"] = _accumulating("Addcmul")
RULES["addcdiv"] = _accumulating("Addcdiv")


@rule("floor_divide")
def _floor_divide(call: Call, x: Value, other: Value) -> None:
    _enter(call, "FloorDivide", "FloorDivides", x, other)
    computed = _widened(call, x, other)
    _compute(call, "FloorDiv", computed, x, other)
    call.result(computed, promote(x, other))


@rule("remainder")
def _remainder(call: Call, x: Value, other: Value) -> None:
    dtype = promote(x, other)
    form = "ScalarTensor" if is_scalar(x) else f"Tensor{'Scalar' if is_scalar(other) else 'Tensor'}"
    call.enter(f"Remainder{form}", dtype)
    _compute(call, "FloorMod", dtype, x, other)
    call.result(dtype)


@rule("fmod")
def _fmod(call: Call, x: Value, other: Value) -> None:
    _enter(call, "FmodTensor", "FmodScalar", x, other)
    dtype, computed = promote(x, other), _widened(call, x, other)
    if is_scalar(other):
        call.cast(dtype_of(other), computed)
    _compute(call, "Mod", computed, x, other)
    call.result(computed, dtype)


@rule("pow")
def _pow(call: Call, x: Value, exponent: Value) -> None:
    dtype = computed = promote(x, exponent)
    for_number = "PowScalarTensor" if is_scalar(x) else "PowTensorScalar"
    _enter(call, "PowTensorTensor", for_number, x, exponent)
    kernel = "Pow"
    if _widens_complex(call, dtype, x, exponent):
        computed = torch.complex128
    elif is_scalar(x):
        # A float base counts as float64, unless the exponent is floating too.
        if is_integral(dtype_of(exponent)) and not is_integral(dtype) and not call.on("950"):
            computed = torch.float64
    elif exponent == 2 and not call.on("950"):
        kernel = "Square"
        computed = torch.int32 if is_integral(dtype) and dtype.itemsize < 4 else dtype
    elif exponent == 2 and dtype == torch.int64:
        kernel = "Square"
    elif exponent == 1 and not call.on("950"):
        kernel = "TensorMove"
    _compute(call, kernel, computed, x, exponent)
    call.result(computed, dtype)


def _comparison(name: str, kernel: str, for_bool: torch.dtype, widens: bool) -> Rule:
    def follow(call: Call, x: Value, other: Value) -> None:
        _enter(call, f"{name}Tensor", f"{name}Scalar", x, other)
        dtype = _widened(call, x, other) if widens else promote(x, other)
        _compute(call, kernel, for_bool if dtype == torch.bool else dtype, x, other)
        call.result(torch.bool)

    return follow


RULES["eq"] = _comparison("Eq", "Equal", torch.bool, widens=False)
RULES["ne"] = _comparison("Ne", "NotEqual", torch.bool, widens=False)
RULES["lt"] = _comparison("Lt", "Less", torch.uint8, widens=True)
RULES["le"] = _comparison("Le", "LessEqual", torch.float32, widens=True)
RULES["gt"] = _comparison("Gt", "Greater", torch.int8, widens=True)
RULES["ge"] = _comparison("Ge", "GreaterEqual", torch.int8, widens=True)


@rule("equal")
def _equal(call: Call, x: Operand, other: Operand) -> None:
    call.enter("Equal", x.dtype, other.dtype)
    if x.shape == other.shape:
        _compute(call, "TensorEqual", promote(x, other), x, other)
    call.wait("The host waits for the answer, which is a Python bool")


def _bitwise(kernel: str) -> Rule:
    def follow(call: Call, x: Value, other: Value) -> None:
        _enter(call, f"{kernel}Tensor", f"{kernel}Scalar", x, other)
        dtype, computed = promote(x, other), _widened(call, x, other)
        if dtype == torch.bool:
            return
        if kernel != "BitwiseAnd" and computed == torch.int64:
            narrow = all(t.dtype.itemsize < 8 for t in call.operands if not is_scalar(t))
            computed = torch.int32 if narrow and not call.on("950") else computed
        _compute(call, kernel, computed, x, other)
        call.result(computed, dtype)

    return follow


RULES["bitwise_and"] = _bitwise("BitwiseAnd")
RULES["bitwise_or"] = RULES["__ior__"] = _bitwise("BitwiseOr")
RULES["bitwise_xor"] = _bitwise("BitwiseXor")


@rule("bitwise_left_shift", "__lshift__", "__ilshift__")
def _left_shift(call: Call, x: Value, other: Value) -> None:
    _enter(call, "LeftShift", "LeftShifts", x, other)
    _compute(call, "LeftShift", promote(x, other), x, other)


@rule("bitwise_right_shift", "__rshift__", "__irshift__")
def _right_shift(call: Call, x: Value, other: Value) -> None:
    _enter(call, "RightShift", "RightShift", x, other)
    _compute(call, "RightShift", promote(x, other), x, other)


def _logical(entry_point: str) -> Rule:
    def follow(call: Call, x: Operand, other: Operand) -> None:
        call.enter(entry_point, x.dtype, other.dtype)
        for operand in (x, other):
            as_reals = entry_point == "LogicalXor" and operand.dtype.is_complex
            call.cast(operand.dtype.to_real() if as_reals else operand.dtype, torch.bool)
        call.result(torch.bool)

    return follow


RULES["logical_and"] = _logical("LogicalAnd")
RULES["logical_or"] = _logical("LogicalOr")
RULES["logical_xor"] = _logical("LogicalXor")


def _extremum(name: str) -> Rule:
    def follow(call: Call, x: Value, other: Value) -> None:
        _enter(call, name, name, x, other)
        dtype = promote(x, other)
        if dtype != torch.bool:
            _compute(call, name, dtype, x, other)
        call.result(dtype)

    return follow


RULES["maximum"] = RULES["max.out"] = RULES["max.other"] = _extremum("Maximum")
RULES["minimum"] = RULES["min.out"] = RULES["min.other"] = _extremum("Minimum")


@rule("clamp", "clamp_min", "clamp_max")
def _clamp(call: Call, x: Operand, **bounds: Value | None) -> None:
    given = [bound for bound in bounds.values() if bound is not None]
    dtype = promote(x, *given)
    side = "" if len(bounds) == 2 else next(iter(bounds)).title()
    if len(call.operands) > 1:
        call.enter(f"Clamp{side}Tensor", dtype)
    else:
        call.enter(f"Clamp{side}", x.dtype)
    _compute(call, "ClipByValueV2", dtype, x, *given)
    call.result(dtype)


@rule("where")
def _where(call: Call, condition: Operand, x: Any = None, other: Any = None) -> None:
    if x is None:
        return call.then("nonzero", x=condition)
    dtype = promote(x, other)
    call.enter("SWhere", dtype)
    if dtype != torch.bool:
        _compute(call, "SelectV2", dtype, x, other)


@rule("masked_fill")
def _masked_fill(call: Call, x: Operand, mask: Operand, value: Value) -> None:
    form = "Tensor" if isinstance(value, Operand) else "Scalar"
    call.enter(f"InplaceMaskedFill{form}", x.dtype)
    _compute(call, "MaskedFill", x.dtype, value)


@rule("polar")
def _polar(call: Call, abs: Operand, angle: Operand) -> None:
    call.enter("Polar", abs.dtype)
    call.run("Complex", abs.dtype)
