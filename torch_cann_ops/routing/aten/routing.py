"""From a call to its route."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from ..._torch_private import Op, overloads_of
from ..chips import Chip
from ..routes import Engine, Route, name_of
from ..tables import Core
from .advice import advise
from .following import follow
from .operands import Operand, dtype_of, operands_in
from .plain import choose_overload, plain_arguments
from .planning import Finding, Plan
from .rules.networks import ATTENTION_KERNELS
from .schemas import Packet, bind, schema_of

#: A finding's engine, and the core of the op's main kernel.
_VERDICTS: dict[Finding | None, tuple[Engine, Core | Literal["unknown"]]] = {
    Finding.REFUSED: ("refused", "unsupported"),
    Finding.HOST: ("host", "unsupported"),
    Finding.UNDOCUMENTED: ("unknown", "unknown"),
    Finding.SLOW_KERNEL: ("ai_cpu", "ai_cpu"),
    Finding.SLOW_CAST: ("ai_cpu", "ai_core"),
    Finding.SLOW_LAYOUT: ("ai_cpu", "ai_core"),
    Finding.DOUBT: ("unknown", "unknown"),
    Finding.TRANSFER: ("transfer", "unsupported"),
    None: ("ai_core", "ai_core"),
}


def route(
    chip: Chip,
    op: Op,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    on_device: Callable[[Tensor], bool],
) -> Route | None:
    """Where this call would run, or ``None`` if it launches nothing. Never raises.

    It reads no tensor's values. ``on_device`` tells which tensors count as being on the card.
    """
    if op.namespace in ("prim", "profiler") or schema_of(op).launches_nothing:
        return None
    try:
        return _route(chip, op, bind(schema_of(op), args, kwargs, on_device))
    except Exception as error:  # The op itself will say what is wrong with its arguments.
        tensors = (value for value in (*args, *kwargs.values()) if isinstance(value, Tensor))
        return _unreadable(op, next((t.dtype for t in tensors), torch.get_default_dtype()), error)


def plain_route(chip: Chip, op: Op | Packet, dtype: torch.dtype) -> Route:
    """The route of the op for contiguous tensors of that dtype, with its default options."""
    name, worker = schema_of(overloads_of(op)[0]).name, choose_overload(op)
    try:
        found = _route(chip, worker, plain_arguments(worker, dtype))
    except Exception as error:
        found = _unreadable(worker, dtype, error)
    if found is None:
        return Route(name, dtype, "ai_core", "ai_core", None, "It launches no kernel.")
    return dataclasses.replace(found, op=name, dtype=dtype)


def _unreadable(op: Op, dtype: torch.dtype, error: Exception) -> Route:
    cause = str(error).partition("\n")[0].rstrip(".")
    reason = f"No rule fits these arguments ({cause})."
    return Route(schema_of(op).name, dtype, "unknown", "unknown", None, reason)


def _route(chip: Chip, op: Op, arguments: dict[str, Any]) -> Route | None:
    plan = Plan(chip)
    follow(plan, op, arguments)
    if not plan.launches:
        return None
    name = schema_of(op).name
    if known_as := ATTENTION_KERNELS.get(schema_of(op).overload):
        name = f"aten::{known_as}"
    dtype = _reported_dtype(name, arguments) or plan.carrier or torch.get_default_dtype()
    finding = min(plan.findings, default=None)
    engine, native = _VERDICTS[finding]
    if finding == Finding.SLOW_CAST and name in ("aten::_to_copy", "aten::copy_"):
        native = "ai_cpu"
    reason = plan.findings[finding] if finding else plan.wait
    if finding == Finding.UNDOCUMENTED and Finding.SLOW_KERNEL in plan.findings:
        reason = f"{reason}; if it runs, {plan.findings[Finding.SLOW_KERNEL]}"
    reason = reason or f"The AI Core takes {name_of(plan.carrier or dtype)} for this call"
    runs = engine in ("ai_core", "ai_cpu")
    return Route(
        name,
        dtype,
        native,
        engine,
        plan.entry_point if engine not in ("host", "transfer") else None,
        f"{reason}.",
        plan.carrier if runs else None,
        waits=plan.wait is not None,
        advice=advise(plan, op, arguments),
    )


def _reported_dtype(name: str, arguments: dict[str, Any]) -> torch.dtype | None:
    if name == "aten::where" and "x" in arguments:
        x = arguments["x"]
        return x.dtype if isinstance(x, Operand) else dtype_of(x)
    return next((x.dtype for x in operands_in(arguments)), arguments.get("dtype"))
