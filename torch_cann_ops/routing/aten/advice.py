"""Spellings that stay on the AI Core and do not wait.

Each comes with the steps that it takes, in the terms of the rules. It is offered only if those
steps are clean on the chip in question. Spellings name the op's own arguments, with ``x`` for self.
``{options}`` stands for the call's other arguments, where they differ from their defaults.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ..._torch_private import Op
from ..routes import name_of
from . import tables
from .following import follow
from .operands import Operand, dense, is_integral, is_scalar, operands_in
from .planning import Call, Finding, Plan
from .schemas import Schema, schema_of

_ALWAYS = "always"
_WITHIN_FLOAT32 = "while no value is above 2^24 in magnitude"
_WITHIN_INT32 = "while every value and result fits in int32"
_KNOWN_COUNT = "when the host already knows `count`, the number of elements selected"
_SELECTED = "float().argsort(descending=True, stable=True)[:count]"
#: Arguments that keep their dtype when the data changes its own.
_POSITIONS = ("index", "indices", "mask", "condition", "repeats", "offsets", "offs", "sorter")
_OPTIONS = ("descending", "stable", "largest", "sorted", "keepdim", "alpha")

#: Takes the steps, given the op's arguments. Returns ``False`` if the spelling does not fit them.
Steps = Callable[..., bool | None]


class Advice(NamedTuple):
    ops: tuple[str, ...]
    spelling: str
    lossless: str
    steps: Steps

    def text(self, options: str = "", into: str | None = None) -> str:
        spelling = self.spelling.format(options=options)
        when = "always lossless" if self.lossless == _ALWAYS else f"lossless {self.lossless}"
        return f"Write `{f'{into}.copy_({spelling})' if into else spelling}`. It is {when}."


ADVICE: list[Advice] = []


def _advice(ops: str, spelling: str, lossless: str) -> Callable[[Steps], Steps]:
    def register(steps: Steps) -> Steps:
        ADVICE.append(Advice(tuple(ops.split()), spelling, lossless, steps))
        return steps

    return register


def _retyped(arguments: dict[str, Any], old: torch.dtype, new: torch.dtype) -> dict[str, Any]:
    def change(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(change, value))
        if isinstance(value, Operand):
            return value.to(new) if value.dtype == old else value
        return new if value is old else value

    return {key: value if key in _POSITIONS else change(value) for key, value in arguments.items()}


def _cast_first(name: str, carrier: torch.dtype) -> Steps:
    """The same op, on integers that are first cast to the carrier."""

    def steps(call: Call, x: Operand, **arguments: Any) -> bool:
        call.cast(x.dtype, carrier)
        call.then(name, **_retyped({"x": x, **arguments}, x.dtype, carrier))
        # The 910 sorts float32 as float16.
        return is_integral(x.dtype) and not (call.on("910") and carrier == torch.float32)

    return steps


for _op, _spelling, _carrier, _lossless in (
    ("argsort", "x.float().argsort(dim=dim{options})", torch.float32, _WITHIN_FLOAT32),
    (
        "sort",
        "x.float().sort(dim=dim{options})",
        torch.float32,
        f"{_WITHIN_FLOAT32}, and so is argsort",
    ),
    ("topk", "x.float().topk(k, dim{options})", torch.float32, _WITHIN_FLOAT32),
    ("kthvalue", "x.float().kthvalue(k, dim{options})", torch.float32, _WITHIN_FLOAT32),
    ("argmax", "x.float().argmax(dim{options})", torch.float32, _WITHIN_FLOAT32),
    ("max.dim", "x.long().max(dim{options})", torch.int64, _ALWAYS),
    ("min.dim", "x.long().min(dim{options})", torch.int64, _ALWAYS),
    ("scatter_add", "x.int().scatter_add(dim, index, src.int())", torch.int32, _WITHIN_INT32),
    (
        "index_add",
        "x.int().index_add(dim, index, source.int(){options})",
        torch.int32,
        _WITHIN_INT32,
    ),
    ("constant_pad_nd", "F.pad(x.int(), pad, value=value)", torch.int32, _WITHIN_INT32),
):
    _advice(_op, _spelling, _lossless)(_cast_first(_op, _carrier))


@_advice("cumsum", "x.cumsum(dim, dtype=torch.int32)", _WITHIN_INT32)
def _cumsum(call: Call, x: Operand, dtype: torch.dtype | None, **_: Any) -> bool:
    call.then("cumsum", x=x, dtype=torch.int32)
    return is_integral(x.dtype) and is_integral(dtype or x.dtype)


@_advice("mm bmm", "x.float() @ mat2.float()", "while no sum is above 2^24 in magnitude")
def _product(call: Call, x: Operand, **_: Any) -> bool:
    call.cast(x.dtype, torch.float32)
    # Older chips multiply float32 as float16.
    return is_integral(x.dtype) and call.on("910B", "950")


@_advice("scatter.src", "x.char().scatter(dim, index, src.char()).bool()", _ALWAYS)
def _scatter_bool(call: Call, x: Operand, **arguments: Any) -> bool:
    call.then("scatter", x=x.to(torch.int8), **arguments)
    return x.dtype == torch.bool


@_advice("scatter.value", "x.char().scatter(dim, index, bool(value)).bool()", _ALWAYS)
def _scatter_bool_value(call: Call, x: Operand, **arguments: Any) -> bool:
    return bool(_scatter_bool(call, x, **arguments))


@_advice("gather", "x.char().gather(dim, index).bool()", _ALWAYS)
def _gather_bool(call: Call, x: Operand, **arguments: Any) -> bool:
    call.then("gather", x=x.to(torch.int8), **arguments)
    return x.dtype == torch.bool


@_advice("masked_fill", "torch.where(mask, value, x)", _ALWAYS)
def _masked_fill(call: Call, x: Operand, mask: Operand, **_: Any) -> None:
    call.then("fill", x=dense(x.dtype, ()))
    call.then("where", condition=mask, x=x, other=x)


@_advice("ones", "torch.full(size, 1, dtype=dtype, device=device)", _ALWAYS)
def _ones(call: Call, size: list[int], dtype: torch.dtype | None = None, **_: Any) -> None:
    call.then("full", size=size, fill_value=1.0, dtype=dtype)


@_advice("bitwise_left_shift __lshift__", "x * 2**other", _ALWAYS)
def _left_shift(call: Call, x: Operand, other: Any) -> bool:
    call.then("mul", x=x, other=2)
    return is_scalar(other) and x.dtype != torch.bool


@_advice("bitwise_right_shift __rshift__", "x // 2**other", _ALWAYS)
def _right_shift(call: Call, x: Operand, other: Any) -> bool:
    call.then("floor_divide", x=x, other=2)
    return is_scalar(other) and x.dtype != torch.bool


@_advice("flip", "x.view(torch.int16).flip(dims).view(x.dtype)", _ALWAYS)
def _flip(call: Call, x: Operand, **_: Any) -> bool:
    call.then("flip", x=x.to(torch.int16))
    return x.dtype.itemsize == 2


@_advice(
    "index_select",
    "torch.view_as_complex(torch.view_as_real(x).index_select(dim % x.ndim, index))",
    _ALWAYS,
)
def _complex_index_select(call: Call, x: Operand, **_: Any) -> bool:
    call.then("index_select", x=x.to(x.dtype.to_real()))
    return x.dtype.is_complex and x.ndim > 0


@_advice("index", "torch.view_as_complex(torch.view_as_real(x)[indices])", _ALWAYS)
def _complex_index(call: Call, x: Operand, indices: list[Operand | None]) -> bool:
    call.then("index", x=dense(x.dtype.to_real(), (*x.shape, 2)), indices=indices)
    # An ellipsis among the indices would reach the new dim, and cannot be told from a slice.
    return x.dtype.is_complex and None not in indices


@_advice(
    "mul", "torch.view_as_complex(torch.view_as_real(x) * other)", "while every value is finite"
)
def _complex_scale(call: Call, x: Operand, other: Any) -> bool:
    call.then("mul", x=x.to(x.dtype.to_real()), other=1.0)
    return x.dtype.is_complex and isinstance(other, float)


@_advice("_to_copy", "x.int().to(dtype)", _WITHIN_INT32)
def _through_int32(call: Call, x: Operand, dtype: torch.dtype | None, **_: Any) -> bool:
    call.read(x)
    call.cast(x.dtype, torch.int32, dtype or x.dtype)
    return x.dtype == torch.int64 and x.on_device and dtype == torch.float32


@_advice("ceil", "x.clone()", _ALWAYS)
def _ceil(call: Call, x: Operand) -> bool:
    call.then("clone", x=x)
    return is_integral(x.dtype)


@_advice("fmax", "torch.maximum(x, other)", "while no value is NaN")
def _fmax(call: Call, **arguments: Any) -> None:
    call.then("maximum", **arguments)


@_advice("fmin", "torch.minimum(x, other)", "while no value is NaN")
def _fmin(call: Call, **arguments: Any) -> None:
    call.then("minimum", **arguments)


@_advice("scatter_reduce", "x.scatter_add(dim, index, src)", _ALWAYS)
def _scatter_reduce(call: Call, reduce: str, include_self: bool, **arguments: Any) -> bool:
    call.then("scatter_add", **arguments)
    return reduce == "sum" and include_self


@_advice("bucketize", "(x[..., None] > boundaries).sum(-1)", "while no value is NaN")
def _bucketize(call: Call, x: Operand, boundaries: Operand, right: bool, **_: Any) -> bool:
    call.then("gt", x=x, other=boundaries)
    call.then("sum", x=dense(torch.bool, boundaries.shape))
    # It makes a copy of x for each boundary.
    return isinstance(x, Operand) and not right and boundaries.numel <= 256


def _select_by_sorting(call: Call, mask: Operand) -> None:
    call.cast(mask.dtype, torch.float32)
    call.then("sort", x=dense(torch.float32, [mask.numel]), dim=0, descending=True, stable=True)


@_advice("nonzero", f"(x != 0).flatten().{_SELECTED}", f"for flat positions, {_KNOWN_COUNT}")
def _nonzero(call: Call, x: Operand) -> None:
    call.then("ne", x=x, other=0)
    _select_by_sorting(call, x.to(torch.bool))


def _only_mask(indices: list[Operand | None]) -> Operand | None:
    mask = indices[0] if len(indices) == 1 else None
    return mask if mask and mask.dtype == torch.bool and mask.on_device else None


@_advice("index masked_select", "torch.where(mask, x, 0)", "where the selection is only summed")
def _masked_sum(call: Call, x: Operand, mask: Any = None, indices: Any = None) -> bool:
    mask = mask or _only_mask(indices)
    call.then("where", condition=mask, x=x, other=x)
    return mask is not None and mask.shape == x.shape


@_advice("index", f"x.flatten(0, mask.ndim - 1)[mask.flatten().{_SELECTED}]", _KNOWN_COUNT)
def _masked_rows(call: Call, x: Operand, indices: list[Operand | None]) -> bool:
    if not (mask := _only_mask(indices)):
        return False
    _select_by_sorting(call, mask)
    call.then("index", x=x, indices=[dense(torch.int64, [mask.numel])])
    return True


@_advice("index", "x[torch.broadcast_tensors(*indices)]", _ALWAYS)
def _broadcast_indices(call: Call, x: Operand, indices: list[Any]) -> bool:
    if not all(index and index.on_device and index.dtype.itemsize > 1 for index in indices):
        return False
    columns = zip(*((1,) * (8 - index.ndim) + index.shape for index in indices), strict=True)
    call.then("index", x=x, indices=[dense(torch.int64, list(map(max, columns)))] * len(indices))
    return True


@_advice("index_put _index_put_impl", "torch.where(mask, values, x)", _ALWAYS)
def _masked_write(
    call: Call, x: Operand, indices: list[Any], values: Operand, accumulate: bool, **_: Any
) -> bool:
    mask = _only_mask(indices)
    call.then("where", condition=mask, x=values, other=x)
    return mask is not None and mask.shape == x.shape and not (values.shape or accumulate)


@_advice(
    "repeat_interleave",
    "x.repeat_interleave(repeats, dim, output_size=total)",
    "when the host already knows `total`, the sum of the repeats",
)
def _repeat_interleave(call: Call, repeats: Any, x: Operand | None = None, **rest: Any) -> bool:
    x = x or dense(torch.float32, [1])
    call.then("repeat_interleave", x=x, repeats=repeats, dim=rest.get("dim"), output_size=1)
    return isinstance(repeats, Operand) and rest["output_size"] is None


@_advice("one_hot", "F.one_hot(x, count)", "when the host already knows `count`, the classes")
def _one_hot(call: Call, x: Operand, **_: Any) -> None:
    call.then("one_hot", x=x, num_classes=1)


@_advice(
    "bincount",
    "x.new_zeros(count).int().scatter_add(0, x.long(), torch.ones_like(x).int())",
    "when the host already knows `count`, the number of bins",
)
def _bincount(call: Call, x: Operand, weights: Operand | None, **_: Any) -> bool:
    call.then("zero", x=x)
    call.then("fill", x=x)
    call.cast(x.dtype, torch.int32)
    call.cast(x.dtype, torch.int64)
    ones = x.to(torch.int32)
    call.then("scatter_add", x=ones, dim=0, index=x.to(torch.int64), src=ones)
    return weights is None


#: For any other op: a dtype to keep the data in from the start, since the cast may be slow too.
_ROUNDS = "only while {} holds every value and result exactly; otherwise it rounds"
OTHER_DTYPES = {
    torch.float64: (torch.float32, _ROUNDS.format("float32")),
    torch.complex128: (torch.complex64, _ROUNDS.format("complex64")),
    torch.bfloat16: (torch.float32, "for the values, and rounds results less"),
    torch.int64: (torch.int32, _WITHIN_INT32),
    **dict.fromkeys(
        (torch.int16, torch.int8, torch.uint8), (torch.int32, "unless a result should wrap around")
    ),
}


def _is_clean(plan: Plan) -> bool:
    return not plan.findings and plan.wait is None


def _options(schema: Schema, inputs: dict[str, Any]) -> str:
    given = ((p, inputs[p.name]) for p in schema.parameters if p.name in _OPTIONS)
    return "".join(f", {p.name}={value}" for p, value in given if value != p.default)


def _other_spelling(plan: Plan, op: Op, arguments: dict[str, Any]) -> str | None:
    schema = schema_of(op)
    inputs = {p.name: arguments[p.name] for p in schema.parameters if not p.is_out}
    written = ["x"] if schema.in_place else [p.name for p in schema.parameters if p.is_out]
    if len(written) > 1:
        return None
    into = next(iter(written), None)
    if "x" in inputs and not isinstance(inputs["x"], Operand):
        return None  # The spellings are for tensors.
    for advice in ADVICE:
        if set(advice.ops).isdisjoint(schema.rule_names):
            continue
        trial = Call(Plan(plan.chip), inputs)
        fits = advice.steps(trial, **inputs) is not False
        if into and (target := arguments[into]):
            result = dense(trial.plan.carrier or target.dtype, target.shape)
            trial.then("copy", into=target, x=target, src=result)
        if fits and _is_clean(trial.plan):
            return advice.text(_options(schema, inputs), into)
    return None


def _other_dtype(plan: Plan, op: Op, arguments: dict[str, Any]) -> str | None:
    data = operands_in({key: value for key, value in arguments.items() if key not in _POSITIONS})
    dtypes = (*(x.dtype for x in data if not is_scalar(x)), arguments.get("dtype"))
    for old in (dtype for dtype in OTHER_DTYPES if dtype in dtypes):
        new, lossless = OTHER_DTYPES[old]
        trial = Plan(plan.chip)
        follow(trial, op, _retyped(arguments, old, new))
        if not trial.findings:
            return (
                f"Create the {name_of(old)} data with `dtype={new}` instead. "
                f"It is lossless {lossless}."
            )
    return None


def advise(plan: Plan, op: Op, arguments: dict[str, Any]) -> str | None:
    """What to write in place of a call that is slow, is refused or waits."""
    worst = min(plan.findings, default=None)
    if _is_clean(plan) or worst in (Finding.UNDOCUMENTED, Finding.DOUBT, Finding.TRANSFER):
        return None
    if plan.architecture not in tables.ARCHITECTURES:
        return None
    part, given = plan.culprit or (op, arguments)
    spelling = _other_spelling(plan, part, given)
    if spelling and schema_of(part).name != schema_of(op).name:
        spelling += f" It replaces {schema_of(part).name}, which this op calls."
    return spelling or (_other_dtype(plan, op, arguments) if worst else None)
