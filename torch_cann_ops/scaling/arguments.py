"""Checks of arguments, by default those of ``DelayedScaling``. A value is returned as stored."""

import contextlib
import operator
import reprlib
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from .. import formats
from ..meta.grouped_quant_max import check_format
from ..meta.groups import check_list_type

NAME = "DelayedScaling"
_TINY = torch.finfo(torch.float32).tiny
# HiFloat8 has its three mantissa bits only below 16. CANN's QuantMaxV2 uses the same default.
_HIFLOAT8_TARGET = 15.0


def format_and_round_mode(dst_type: Any, round_mode: Any) -> tuple[formats.Format, str]:
    if not isinstance(dst_type, torch.dtype):
        rule = "torch_cann_ops.hifloat8, torch.float8_e5m2 or torch.float8_e4m3fn"
        dst_type = _integer("dst_type", dst_type, rule, RuntimeError)
    if not isinstance(round_mode, str | None):
        raise RuntimeError(refusal("round_mode", round_mode, "a string or None"))
    return check_format(NAME, dst_type, round_mode)


def positive_int(name: str, value: Any) -> int:
    number = _integer(name, value, "a positive integer", ValueError)
    if number < 1 or isinstance(value, bool):
        raise ValueError(refusal(name, value, "a positive integer"))
    return number


def group_list_type(value: Any) -> int:
    rule = "0 (cumulative end rows) or 1 (row counts)"
    number = _integer("group_list_type", value, rule, RuntimeError)
    check_list_type(NAME, number)
    return number


def padded(value: Any) -> bool:
    with contextlib.suppress(ValueError, RuntimeError):  # an array has no truth value
        if value in (True, False, None):
            return bool(value)
    raise TypeError(refusal("padded", value, "True or False"))


def amax_compute_algo(value: Any) -> str:
    if not (isinstance(value, str) and value in ("max", "most_recent")):
        raise ValueError(refusal("amax_compute_algo", value, "'max' or 'most_recent'"))
    return value


def amax_target(value: Any, form: formats.Format, caller: str = NAME) -> float:
    if value is None:
        return _HIFLOAT8_TARGET if form is formats.HIFLOAT8 else form.largest
    target = _real("amax_target", value, caller)
    if not _TINY <= target <= form.largest:
        rule = f"a positive float32 no greater than {form.largest:g}, the largest {form.name} value"
        raise ValueError(refusal("amax_target", value, rule, caller))
    return target


def margin(value: Any, target: float) -> float:
    powers = _real("margin", value)
    if not (powers >= 0 and target * 0.5**powers >= _TINY):
        rule = "at least 0, and leave amax_target / 2**margin within float32's range"
        raise ValueError(refusal("margin", value, rule))
    return powers


def check_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(refusal(name, value, "a tensor"))


def check_model(function: str, model: object) -> None:
    if not isinstance(model, nn.Module):
        rule = f"a torch.nn.Module: a {NAME}, or a model that holds some"
        raise TypeError(refusal("model", model, rule, function))


def check_process_group(group: object) -> None:
    if group is None or (dist.is_available() and isinstance(group, dist.ProcessGroup)):
        return
    # What new_group gives the ranks that it leaves out. Collectives skip it.
    if not (dist.is_available() and group == dist.GroupMember.NON_GROUP_MEMBER):
        raise TypeError(refusal("process_group", group, "a ProcessGroup or None"))


def _integer(name: str, value: Any, rule: str, error: type[Exception]) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise error(refusal(name, value, rule)) from None


def _real(name: str, value: Any, caller: str = NAME) -> float:
    if not isinstance(value, str | bytes | bool):  # which float() would take
        with contextlib.suppress(TypeError, ValueError, RuntimeError, OverflowError):
            number = float(value)
            return value if isinstance(value, int) else number
    raise TypeError(refusal(name, value, "a real number", caller))


def refusal(name: str, value: object, rule: str, caller: str = NAME) -> str:
    return f"{caller}: {name} is {reprlib.repr(value)}, but must be {rule}"
