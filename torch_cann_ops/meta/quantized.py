"""Checks that the quantising ops share."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from .. import formats
from ..formats import Format
from .common import FLOAT_DTYPES, INDEX_DTYPES, check_device, check_tensor, either, require
from .values import require_values


def check_format(
    op: str, name: str, value: object, choices: Collection[Format], others: Sequence[str] = ()
) -> Format:
    """The format that a dtype, or one of torch_npu's numbers, stands for.

    ``others`` are further choices, which the caller has dealt with, for the error to list.
    """
    form = formats.BY_TORCH_NPU_TYPE.get(value) if isinstance(value, int | torch.dtype) else None
    if form is None or form not in choices:
        spellings = either([*(formats.SPELLINGS[choice] for choice in choices), *others])
        given = form.name if form else as_given(value)
        raise RuntimeError(f"{op}: {name} is {given}, but must be {spellings}")
    return form


def check_round_mode(op: str, form: Format, round_mode: str | None) -> str:
    """The round mode, with the format's default for None."""
    if round_mode is None:
        return form.round_modes[0]
    if round_mode not in form.round_modes:
        raise RuntimeError(
            f"{op}: round_mode is {round_mode!r}, but must be "
            f"{either([repr(mode) for mode in form.round_modes])} for {form.name}"
        )
    return round_mode


def check_packing(op: str, name: str, length: int, form: Format) -> None:
    """Refuse a last dim whose codes would not fill their last element."""
    require(
        length % form.per_element == 0,
        lambda: (
            f"{op}: {name} has a last dim of {length}, but that must be a multiple of "
            f"{form.per_element} for {form.name}"
        ),
    )


def check_input(
    op: str,
    name: str,
    x: Tensor,
    least_dims: int,
    most_dims: int | None = None,
    dtypes: Collection[torch.dtype] = FLOAT_DTYPES,
) -> None:
    check_tensor(op, name, x, dtypes)
    if not least_dims <= x.dim() <= (most_dims or x.dim()):
        dims = either(range(least_dims, most_dims + 1)) if most_dims else f"{least_dims} or more"
        raise RuntimeError(f"{op}: {name} has shape {[*x.shape]}, but must have {dims} dims")


def check_axis(op: str, axis: int, input: Tensor) -> None:
    if not -input.dim() <= axis < input.dim():
        raise RuntimeError(
            f"{op}: axis is {axis}, but must be in [{-input.dim()}, {input.dim() - 1}] for a "
            f"{input.dim()}-d input"
        )


def check_operand(
    op: str,
    name: str,
    operand: Tensor,
    x: Tensor,
    shapes: Collection[Sequence[int]],
    dtypes: Collection[torch.dtype] = FLOAT_DTYPES,
) -> None:
    """Refuse an operand of ``x`` that has none of the shapes."""
    check_tensor(op, name, operand, dtypes)
    check_device(op, name, operand, x)
    if not any(operand.shape == tuple(shape) for shape in shapes):
        choices = either(dict.fromkeys(str([*shape]) for shape in shapes))
        raise RuntimeError(f"{op}: {name} has shape {[*operand.shape]}, but must be {choices}")


def check_target(op: str, dst_type_max: float) -> None:
    largest = formats.HIFLOAT8.largest
    if not 0 <= dst_type_max <= largest:
        raise RuntimeError(f"{op}: dst_type_max is {dst_type_max}, but must be in [0, {largest:g}]")


def target_of(form: Format, dst_type_max: float) -> float:
    """What a largest magnitude is mapped to. The card reads ``dst_type_max`` only for HiFloat8."""
    return dst_type_max if dst_type_max and form == formats.HIFLOAT8 else form.largest


def check_group_index(op: str, group_index: Tensor, x: Tensor) -> None:
    check_tensor(op, "group_index", group_index, INDEX_DTYPES)
    check_device(op, "group_index", group_index, x)
    require(
        group_index.dim() == 1 and group_index.shape[0] >= 1,
        lambda: (
            f"{op}: group_index has shape {[*group_index.shape]}, but must be [G] for G >= 1 groups"
        ),
    )


def check_end_rows(op: str, group_index: Tensor, rows: int) -> None:
    """Check the values of a ``group_index`` that holds each group's end row."""
    counts = group_index.diff(prepend=group_index.new_zeros(1))
    rule = "must hold cumulative end rows, which never decrease from 0"
    require_values(op, "group_index", group_index, counts >= 0, rule)
    rule = f"must hold cumulative end rows, of which the last is {rows}"
    require_values(op, "group_index", group_index, group_index[-1] == rows, rule)


def as_given(dst_type: object) -> str:
    """With the dtype that the dispatcher may have turned into this number."""
    dtype = formats.BY_SCALAR_TYPE.get(dst_type) if isinstance(dst_type, int) else None
    return f"{dst_type} (the number of {dtype})" if dtype else repr(dst_type)
