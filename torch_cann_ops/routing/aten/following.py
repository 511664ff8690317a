"""Takes a call to what decides it: the list of host ops, a rule, or PyTorch's decomposition."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from ..._torch_private import Op, below_autograd, hide_from_dynamo
from . import rules, tables
from .operands import Operand, operands_in
from .planning import RULES, Call, Finding, Plan
from .schemas import Schema, bind, schema_of

#: These composites, and those for packed sequences, read memory that a meta tensor does not have.
_CRASH_ON_META = (
    "_saturate_weight",
    "_thnn_differentiable",
    "_wrapped_",
    "choose_qparams",
    "fbgemm_",
    "quantized_",
)


def follow(plan: Plan, op: Op, arguments: dict[str, Any]) -> None:
    """Adds the call to the plan."""
    schema = schema_of(op)
    if schema.launches_nothing or _stays_on_the_host(arguments):
        return
    outs = {p.name: arguments[p.name] for p in schema.parameters if p.is_out}
    inputs = {name: value for name, value in arguments.items() if name not in outs}
    written = next(iter((inputs if schema.in_place else outs).values()), None)
    call = Call(plan, inputs, written if isinstance(written, Operand) else None)
    rule = next((RULES[name] for name in schema.rule_names if name in RULES), None)
    if op.namespace != "aten":
        call.doubt(f"The tables have no rule for {schema.name}")
    elif schema.overload in tables.HOST_OPS and not _is_stand_in(call, schema):
        in_vain = "" if schema.has_cpu_kernel else " (nor has the CPU)"
        call.fall_back(f"torch_npu has no kernel for {schema.overload}{in_vain}")
    elif plan.architecture not in tables.ARCHITECTURES:
        call.doubt(f"There are no tables for the chip {plan.chip.name}")
    elif rule:
        rule(call, **inputs)
        if call.is_left_to_pytorch:
            _decompose(call, op, arguments)
    elif schema.rule_names[1].startswith("_foreach_"):
        rules.foreach.follow(call, schema, inputs)
    elif not _can_decompose(schema):
        call.doubt(f"The tables have no rule for {schema.name}")
    else:
        _decompose(call, op, arguments)


def _is_stand_in(call: Call, schema: Schema) -> bool:
    """Whether PyTorch may have chosen the op for a CPU or a GPU, and would not for a card."""
    on_gpu = any(x.device and x.device.type in ("cuda", "mps", "xpu") for x in call.operands)
    return schema.rule_names[1] in rules.CPU_STAND_INS or (on_gpu and not schema.has_cpu_kernel)


def _can_decompose(schema: Schema) -> bool:
    name = schema.rule_names[1]
    if schema.composite_key is None or name in rules.NOT_MODELLED:
        return False
    is_packed = any(parameter.name == "batch_sizes" for parameter in schema.parameters)
    return not (is_packed or name.startswith(_CRASH_ON_META))


def _stays_on_the_host(arguments: dict[str, Any]) -> bool:
    operands, device = operands_in(arguments), arguments.get("device")
    leaves = device is not None and device.type != "cpu"
    has_inputs = bool(operands) or isinstance(arguments.get("x"), (int, float, complex))
    return has_inputs and not leaves and not any(operand.on_device for operand in operands)


def _placeholder(value: Any) -> Any:
    if isinstance(value, list):
        return [_placeholder(item) for item in value]
    if isinstance(value, torch.device):
        return torch.device("meta")
    if not isinstance(value, Operand):
        return None if isinstance(value, torch.Generator) else value
    if not (value.on_device or value.shape):
        return torch.zeros((), dtype=value.dtype, device="cpu")
    return torch.empty_strided(value.shape, value.strides, dtype=value.dtype, device="meta")


class _Parts(TorchDispatchMode):
    """Follows each op that a composite calls on meta tensors, which stand for the device's."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.plan = plan

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # PyTorch's way imports Dynamo, which takes a second or two.

    @hide_from_dynamo
    def __torch_dispatch__(self, op: Op, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        arguments = bind(schema_of(op), args, kwargs, lambda tensor: tensor.is_meta)
        device = arguments.get("device")
        if any(x.on_device for x in operands_in(arguments)) or (device and device.type == "meta"):
            follow(self.plan, op, arguments)
            if self.plan.findings or self.plan.wait:
                self.plan.culprit = self.plan.culprit or (op, arguments)
            if schema_of(op).overload in ("_local_scalar_dense", "item", "is_nonzero"):
                return op(torch.zeros((), dtype=args[0].dtype, device="cpu"))
        return op(*args, **kwargs)


def _decompose(call: Call, op: Op, arguments: dict[str, Any]) -> None:
    schema = schema_of(op)
    if "device" in arguments and not call.operands:
        arguments = {**arguments, "device": torch.device("meta")}
    known = set(call.plan.findings)
    with _disable_current_modes(), torch._C.DisableTorchFunction(), below_autograd():
        given = {name: _placeholder(value) for name, value in arguments.items()}
        args = [given[p.name] for p in schema.parameters if not p.keyword_only]
        kwargs = {p.name: given[p.name] for p in schema.parameters if p.keyword_only}
        try:
            with _Parts(call.plan):
                op._op_dk(schema.composite_key, *args, **kwargs)
        except (RuntimeError, IndexError, TypeError, ValueError):
            # Its last steps may only have formatted the error, so they prove nothing.
            for finding in call.plan.findings.keys() - known - {Finding.HOST}:
                del call.plan.findings[finding]
            call.doubt(f"PyTorch builds {schema.name} from other ops, which could not be followed")
    if call.plan.entry_point:
        call.plan.findings.pop(Finding.TRANSFER, None)  # That was only one of its parts.
