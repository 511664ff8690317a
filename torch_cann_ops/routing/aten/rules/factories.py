"""Ops that fill a tensor, new or given, with constants or random numbers."""

import functools
from typing import Any

import torch

from ..operands import Operand, Value, dense, dtype_of, is_integral, is_scalar
from ..planning import RULES, Call, rule

_PLAIN_SHAPE = (1,)


@rule("zero")
def _zero(call: Call, x: Operand, **_: Any) -> None:
    call.enter("InplaceZero", x.dtype)
    call.run("ZerosLike", x.dtype)


def _one(call: Call, x: Operand, **_: Any) -> None:
    call.enter("InplaceOne", x.dtype)
    call.run("OnesLike", x.dtype)


@rule("fill")
def _fill(call: Call, x: Operand, value: Value = 0, **_: Any) -> None:
    call.enter("InplaceFillScalar" if is_scalar(value) else "InplaceFillTensor", x.dtype)
    call.cast_all(x.dtype, value)
    call.run("Fill", x.dtype)


def _draw_uniform(call: Call, dtype: torch.dtype) -> None:
    call.run("StatelessRandomUniformV2", torch.float32)
    if dtype not in (torch.float16, torch.bfloat16):
        call.cast(torch.float32, dtype)


@rule("uniform")
def _uniform(call: Call, x: Operand, **_: Any) -> None:
    call.enter("InplaceUniform", x.dtype)
    _draw_uniform(call, x.dtype)


@rule("random")
def _random(call: Call, x: Operand, **_: Any) -> None:
    call.enter("InplaceRandom", x.dtype)
    call.run("StatelessRandomUniformV2", torch.float32)
    if not call.on("950"):
        call.cast(torch.float32, x.dtype if is_integral(x.dtype) else torch.int64, x.dtype)


@rule("normal_functional")
def _normal_into(call: Call, x: Operand, **_: Any) -> None:
    call.enter("InplaceNormal", x.dtype)
    call.run("StatelessRandomNormalV2", x.dtype)
    call.cast(torch.float32, x.dtype)


@rule("normal")
def _normal(call: Call, **arguments: Any) -> None:
    if "x" in arguments:
        return _normal_into(call, **arguments)
    dtype = call.operands[0].dtype if call.operands else _dtype(call, arguments)
    form = (
        "Tensor" if isinstance(arguments[name], Operand) else "Float" for name in ("mean", "std")
    )
    call.enter(f"Normal{''.join(form)}", dtype)
    call.run("StatelessRandomNormalV2:tensors", dtype)


@rule("exponential")
def _exponential(call: Call, x: Operand, **_: Any) -> None:
    if call.on("950") and x.dtype != torch.float64:
        return call.enter("SimThreadExponential", x.dtype)
    _uniform(call, x)
    call.then("add", into=x, x=x, other=1.0)
    call.run("Log", x.dtype)


@rule("bernoulli")
def _bernoulli(call: Call, x: Operand, p: Value | None = None, **_: Any) -> None:
    if p is None or isinstance(p, Operand):
        call.enter("InplaceBernoulliTensor", x.dtype)
        return call.run("StatelessBernoulli", x.dtype)
    call.enter("InplaceBernoulli", x.dtype)
    if not call.on("910B"):
        call.run("StatelessBernoulli", x.dtype)
    elif not call.takes("DropOutDoMask", x.dtype):
        call.cast(torch.float16, x.dtype)


@rule("multinomial")
def _multinomial(call: Call, x: Operand, **_: Any) -> None:
    call.enter("Multinomial", x.dtype)
    small = call.on("910B") and x.numel <= 5000
    call.run("Multinomial", x.dtype, slow_for="5,000 elements or fewer" if small else None)


@rule("native_dropout")
def _dropout(call: Call, x: Operand, p: float, train: bool | None) -> None:
    if train is False or p in (0, 1):
        return call.then("zero" if p == 1 else "clone", x=x)
    call.enter("DropoutV3" if call.on("950") else "DropoutDoMask", x.dtype)
    call.run("StatelessDropOutGenMask", x.dtype)


@rule("native_dropout_backward")
def _dropout_backward(call: Call, grad_output: Operand, scale: float, **_: Any) -> None:
    if scale in (0, 1):
        return call.then("clone" if scale else "zero", x=grad_output)
    call.enter("DropoutDoMask", grad_output.dtype)


def _arange(call: Call, x: Operand, **_: Any) -> None:
    call.enter("Arange", x.dtype)
    call.run("Range", x.dtype)


def _linspace(call: Call, x: Operand, **_: Any) -> None:
    call.enter("Linspace", x.dtype)
    call.run("LinSpace", torch.float32 if x.dtype == torch.int64 else x.dtype)


def _logspace(call: Call, x: Operand, **_: Any) -> None:
    call.enter("LogSpace", x.dtype)


def _eye(call: Call, x: Operand, **_: Any) -> None:
    call.enter("Eye", x.dtype)


def _randperm(call: Call, x: Operand, **_: Any) -> None:
    call.enter("Randperm", x.dtype)
    call.run("StatelessRandperm", x.dtype)


def _dtype(call: Call, arguments: dict[str, Any]) -> torch.dtype:
    """The dtype of what a factory makes."""
    dtype: torch.dtype | None = arguments.get("dtype")
    if model := call.destination or arguments.get("x"):
        return dtype or model.dtype
    if "fill_value" in arguments:
        return dtype or dtype_of(arguments["fill_value"])
    whole = "step" in arguments or "end" in arguments
    bounds = [arguments.get(name, 0) for name in ("start", "end", "step")]
    if whole and "steps" not in arguments and all(isinstance(bound, int) for bound in bounds):
        return dtype or torch.int64
    return dtype or torch.get_default_dtype()


def _factory(fill: Any, call: Call, **arguments: Any) -> None:
    model = arguments.get("x")
    shape = arguments.get("size", model.shape if model else _PLAIN_SHAPE)
    made = dense(_dtype(call, arguments), shape)
    if any(isinstance(arguments.get(name), Operand) for name in ("start", "end")):
        call.wait("The host waits to read the bounds")
    device = arguments.get("device")
    if model and model.device and device and device.type == "cpu" != model.device.type:
        return
    fill(Call(call.plan, {"x": made}, call.destination), made)


@rule("ones_like")
def _ones_like(call: Call, **arguments: Any) -> None:
    # torch_npu takes a missing device for the CPU, and so falls through to fill_.
    _factory(_one if arguments.get("device") else _fill, call, **arguments)


for _fill_with, _names in (
    (_zero, "zeros zeros_like new_zeros"),
    (_one, "ones"),
    (_fill, "full full_like new_full new_ones scalar_tensor"),
    (_fill, "tril_indices triu_indices"),  # One launch for each element.
    (_uniform, "rand rand_like"),
    (_normal_into, "randn randn_like"),
    (_random, "randint randint_like"),
    (_arange, "arange range"),
    (_linspace, "linspace"),
    (_logspace, "logspace"),
    (_eye, "eye"),
    (_randperm, "randperm"),
):
    RULES.update(dict.fromkeys(_names.split(), functools.partial(_factory, _fill_with)))
