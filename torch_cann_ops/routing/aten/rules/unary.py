"""Elementwise ops of one tensor whose kernels depend on its dtype."""

from typing import Any

import torch

from ..operands import Operand, dense, floating, is_integral
from ..planning import RULES, Call, Rule, rule


@rule("abs")
def _abs(call: Call, x: Operand) -> None:
    call.enter("Abs", x.dtype)
    # The 910B has a ComplexAbs, and an unsigned tensor is only copied.
    if x.dtype != torch.uint8 and not (x.dtype.is_complex and call.on("910B")):
        call.run("Abs", x.dtype)


@rule("sqrt")
def _sqrt(call: Call, x: Operand) -> None:
    call.enter("Sqrt", x.dtype)
    dtype = torch.float64 if x.dtype == torch.int64 else floating(x.dtype)
    call.cast(x.dtype, dtype)
    call.run("Sqrt", dtype)
    call.result(dtype, floating(x.dtype))


def _rounding(entry_point: str, kernel: str | None) -> Rule:
    def follow(call: Call, x: Operand) -> None:
        if is_integral(x.dtype) and entry_point != "Floor":
            return call.then("clone", x=x, into=call.destination)
        call.enter(entry_point, x.dtype)
        if kernel and not is_integral(x.dtype):
            call.run(kernel, x.dtype)

    return follow


RULES["floor"] = _rounding("Floor", "Floor")
RULES["round"] = _rounding("Round", "Round")
RULES["trunc"] = _rounding("Trunc", None)


@rule("sign", "sgn")
def _sign(call: Call, x: Operand) -> None:
    call.enter("Sign", x.dtype)
    dtype = torch.int32 if x.dtype == torch.bool else x.dtype
    call.cast(x.dtype, dtype, x.dtype)
    call.run("Sign", dtype)


@rule("signbit")
def _signbit(call: Call, x: Operand) -> None:
    call.enter("Signbit", x.dtype)
    call.run("Less", x.dtype)


@rule("isfinite")
def _isfinite(call: Call, x: Operand) -> None:
    call.enter("IsFinite", x.dtype)
    if not is_integral(x.dtype):
        call.run("IsFinite", x.dtype)


@rule("isinf")
def _isinf(call: Call, x: Operand) -> None:
    if is_integral(x.dtype):
        return call.then("zero", x=dense(torch.bool, x.shape))
    part = x.to(x.dtype.to_real())
    call.then("abs", x=part)
    call.then("eq", x=dense(part.dtype, x.shape), other=float("inf"))


@rule("bitwise_not")
def _bitwise_not(call: Call, x: Operand) -> None:
    call.enter("BitwiseNot", x.dtype)
    if x.dtype != torch.bool:
        call.run("Invert", x.dtype)


@rule("logical_not")
def _logical_not(call: Call, x: Operand) -> None:
    call.enter("LogicalNot", x.dtype)
    call.cast(x.dtype, torch.bool)
    call.result(torch.bool)


@rule("logit")
def _logit(call: Call, x: Operand, **_: Any) -> None:
    if not call.on("910B", "950"):
        return call.fall_back("torch_npu has no kernel for logit on this chip")
    call.enter("Logit", floating(x.dtype))
    call.cast(x.dtype, floating(x.dtype))


@rule("logit_backward")
def _logit_backward(call: Call, x: Operand, **_: Any) -> None:
    if not call.on("910B", "950"):
        return call.fall_back("torch_npu has no kernel for logit_backward on this chip")
    call.enter("LogitGrad", x.dtype)


@rule("gelu", "gelu_backward")
def _gelu(call: Call, **arguments: Any) -> None:
    name = "GeluBackward" if "grad_output" in arguments else "Gelu"
    dtype = call.operands[0].dtype
    call.enter(f"{name}V2" if call.on("950") else name, dtype)
    call.result(dtype)


@rule("threshold")
def _threshold(call: Call, x: Operand, **_: Any) -> None:
    call.enter("Threshold", x.dtype)
    if x.dtype == torch.int16 and not call.on("950"):
        call.cast(x.dtype, torch.int32, x.dtype)
