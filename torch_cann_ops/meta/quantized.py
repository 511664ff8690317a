"""Checks of the arguments that name a quantised format."""

from collections.abc import Collection

import torch

from .. import formats
from ..formats import Format
from .common import either, require


def check_format(op: str, name: str, value: object, choices: Collection[Format]) -> Format:
    """The format that a dtype, or one of torch_npu's numbers, stands for."""
    form = formats.BY_TORCH_NPU_TYPE.get(value) if isinstance(value, int | torch.dtype) else None
    if form is None or form not in choices:
        spellings = either([formats.SPELLINGS[choice] for choice in choices])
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


def as_given(dst_type: object) -> str:
    """With the dtype that the dispatcher may have turned into this number."""
    dtype = formats.BY_SCALAR_TYPE.get(dst_type) if isinstance(dst_type, int) else None
    return f"{dst_type} (the number of {dtype})" if dtype else repr(dst_type)
