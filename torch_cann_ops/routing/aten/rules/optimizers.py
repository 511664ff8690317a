"""The fused steps of optimisers and of ``GradScaler``, each over a list of tensors."""

from typing import Any

from ..operands import Operand, Value, is_scalar
from ..planning import Call, rule


def _enter_for_each(call: Call, entry_point: str, tensors: list[Operand]) -> None:
    call.is_empty = not tensors
    for dtype in dict.fromkeys(tensor.dtype for tensor in tensors):
        call.enter(entry_point, dtype)


@rule("_fused_adam")
def _fused_adam(call: Call, x: list[Operand], **_: Any) -> None:
    if not call.on("950"):
        return call.fall_back("torch_npu has no kernel for Adam(fused=True) before the 950")
    _enter_for_each(call, "FusedAdam", x)


@rule("_fused_adamw")
def _fused_adamw(call: Call, x: list[Operand], lr: Value, **_: Any) -> None:
    if isinstance(lr, Operand):
        return call.fall_back("torch_npu has no kernel for AdamW(fused=True) with a tensor as lr")
    _enter_for_each(call, "ApplyAdamWV2", x)


@rule("_fused_sgd")
def _fused_sgd(
    call: Call, x: list[Operand], lr: Value, found_inf: Operand | None, **_: Any
) -> None:
    if found_inf is not None or not is_scalar(lr):
        call.wait("The host waits to read the overflow flag or the learning rate")
    _enter_for_each(call, "FusedSgd", x)


@rule("_amp_foreach_non_finite_check_and_unscale")
def _unscale(call: Call, x: list[Operand], **_: Any) -> None:
    if call.on("910B", "950"):
        return _enter_for_each(call, "ForeachNonFiniteCheckAndUnscale", x)
    call.wait("The host waits to read the overflow flag, since this chip has no infinities")
    for gradient in dict.fromkeys(x):
        call.then("mul", into=gradient, x=gradient, other=1.0)
