"""The route of a call. The NPU kernels follow these functions, and ``audit`` reports them.

Each takes a chip and then the op's own arguments, which must already have been checked.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from .. import meta
from . import tables
from .chips import Chip
from .tables import Core, Kernel

Engine = Literal["ai_core", "composite", "ai_cpu", "host", "refused", "unknown", "transfer"]

_INT32_MAX = 2**31 - 1
_COPY = tables.BROADCAST_TO.entry_point
_INTEGER_CARRIERS = (torch.int64, torch.int32, torch.int16, torch.uint8)


@dataclasses.dataclass(frozen=True)
class Route:
    """Where a call runs on an Ascend chip, and why.

    Attributes:
        op: the op's name, which is bare for this library's ops and like ``"aten::cumsum"`` for
            others. The dynamic splits count as ``"split_v"``.
        dtype: that of the first tensor operand.
        native: where CANN's own kernel runs that dtype: ``"ai_core"``, ``"ai_cpu"``,
            ``"unsupported"`` or ``"unknown"``.
        engine: where the call runs: ``"ai_core"``, ``"composite"`` (several AI Core ops in place of
            CANN's kernel), ``"ai_cpu"`` or ``"host"`` (a CPU kernel, with copies). Otherwise it is
            ``"refused"``, ``"unknown"``, or a ``"transfer"`` between the host and the device.
        entry_point: the aclnn function that does the work, if one does.
        reason: one sentence on why.
        carrier: the dtype in which the entry point does that work.
        waits: whether the call makes the host wait for the device.
        site: the caller's ``file:line``, for a call that is slow, refused, unknown or waiting.
        advice: a spelling that stays on the AI Core, and when it is lossless.
    """

    op: str
    dtype: torch.dtype
    native: Core | Literal["unknown"]
    engine: Engine
    entry_point: str | None
    reason: str
    carrier: torch.dtype | None = None
    waits: bool = False
    site: str | None = dataclasses.field(default=None, compare=False)
    advice: str | None = dataclasses.field(default=None, compare=False)

    @property
    def is_slow(self) -> bool:
        """Whether the call leaves the AI Core."""
        return self.engine in ("ai_cpu", "host")

    def __str__(self) -> str:
        return f"{self.op} of {name_of(self.dtype)} -> {self.engine}: {self.reason}"


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def argmin(chip: Chip, x: Tensor, dim: int | None = None, *_: Any, **__: Any) -> Route:
    overflows = (
        chip.architecture in tables.INT32_INDICES
        and (x.numel() if dim is None or not x.dim() else x.shape[dim]) - 1 > _INT32_MAX
    )
    return _argmin(chip, x.dtype, overflows)


def broadcast_to(chip: Chip, x: Tensor, *_: Any) -> Route:
    return _broadcast_to(chip, x.dtype)


def split_v(chip: Chip, x: Tensor, size_splits: Sequence[int], dim: int = 0) -> Route:
    length = x.shape[dim]
    one_piece = length in size_splits or sum(size_splits) == -1
    return _split_v(chip, x.dtype, one_piece, length > _INT32_MAX)


def split_v_dynamic(chip: Chip, x: Tensor, size_splits: Tensor, dim: int | Tensor = 0) -> Route:
    return split_v(chip, x, *meta.split_v.read(x, size_splits, dim))


def div(chip: Chip, x: Tensor, divisor: Tensor, *, out_dtype: torch.dtype | None = None) -> Route:
    return _div(chip, x.dtype, divisor.dtype, out_dtype or x.dtype)


def grouped_quant_max(
    chip: Chip, x: Tensor, scale: Tensor, *_: Any, padded: bool = False, **__: Any
) -> Route:
    # Padding travels as one more group.
    return _grouped_quant_max(chip, x.dtype, scale.shape[0] + padded > tables.MAX_GROUPS)


def grouped_dequant(
    chip: Chip, y: Tensor, *_: Any, out_dtype: torch.dtype | None = None, **__: Any
) -> Route:
    return _grouped_dequant(chip, y.dtype, out_dtype == torch.float64)


Router = Callable[..., Route]
BY_OP: dict[str, Router] = {
    "argmin": argmin,
    "broadcast_to": broadcast_to,
    "split_v": split_v,
    "split_v_dynamic": split_v_dynamic,
    "split_v_dynamic_dim": split_v_dynamic,
    "div": div,
    "grouped_quant_max": grouped_quant_max,
    "grouped_dequant": grouped_dequant,
}


class _Choice(NamedTuple):
    """Makes the routes that an op may take for one dtype on one chip."""

    chip: Chip
    op: str
    kernel: Kernel
    dtype: torch.dtype

    def core(self, dtype: torch.dtype, kernel: Kernel | None = None) -> Core:
        return (kernel or self.kernel).core(self.chip.architecture, dtype)

    def lacking(self) -> str | None:
        """A function that the installed CANN lacks. Every op may need to copy."""
        missing = (name for name in (self.kernel.entry_point, _COPY) if name in self.chip.missing)
        return next((f"The installed CANN lacks {name}" for name in missing), None)

    def without_kernel(self, engine: Engine, reason: str) -> Route:
        return Route(self.op, self.dtype, self.core(self.dtype), engine, None, f"{reason}.")

    def with_kernel(self, engine: Engine, carrier: torch.dtype, reason: str) -> Route:
        if self.chip.architecture in self.kernel.undocumented:
            reason += "; CANN's code accepts this chip, though its manual does not list it"
        native, entry_point = self.core(self.dtype), self.kernel.entry_point
        return Route(self.op, self.dtype, native, engine, entry_point, f"{reason}.", carrier)

    def as_it_is(self) -> Route:
        return self.with_kernel("ai_core", self.dtype, "The AI Core takes this dtype as it is")


@functools.cache
def _argmin(chip: Chip, dtype: torch.dtype, index_overflows: bool) -> Route:
    choice = _Choice(chip, "argmin", tables.ARGMIN, dtype)
    if lacking := choice.lacking():
        return choice.without_kernel("host", lacking)
    if index_overflows:
        return choice.without_kernel("host", "This chip's int32 indices cannot span the dim")
    core = choice.core(dtype)
    # CANN compares every integer as int64, and inserts a cast to get there.
    slow_cast = choice.core(dtype, tables.CAST_TO_INT64) == "ai_cpu"
    if core == "ai_core" and not slow_cast:
        return choice.as_it_is()
    if choice.core(dtype, tables.CAST_TO_FLOAT32) == "ai_core":
        reason = "A lossless cast to float32 keeps it off the AI CPU"
        return choice.with_kernel("ai_core", torch.float32, reason)
    if core == "unsupported":
        return choice.without_kernel("host", "CANN can neither reduce nor cast this dtype here")
    if core == "ai_core":
        return choice.with_kernel("ai_cpu", dtype, "CANN first casts it to int64, on the AI CPU")
    return choice.with_kernel("ai_cpu", dtype, "No lossless cast of it reaches the AI Core")


def _move_bits(choice: _Choice) -> Route:
    """Bits can travel as any dtype whose size divides theirs. Every AI Core takes uint8."""
    if lacking := choice.lacking():
        return choice.without_kernel("host", lacking)
    size = choice.dtype.itemsize
    # An integer of the same size comes first, since a float path might rewrite NaNs.
    same_size = [carrier for carrier in _INTEGER_CARRIERS if carrier.itemsize == size]
    smaller = [carrier for carrier in _INTEGER_CARRIERS if carrier.itemsize < size]
    candidates = (*same_size, choice.dtype, *smaller)
    carrier = next(dtype for dtype in candidates if choice.core(dtype) == "ai_core")
    if carrier == choice.dtype:
        return choice.as_it_is()
    reason = f"Its bits travel as {name_of(carrier)}, which the AI Core takes"
    return choice.with_kernel("ai_core", carrier, reason)


@functools.cache
def _broadcast_to(chip: Chip, dtype: torch.dtype) -> Route:
    return _move_bits(_Choice(chip, "broadcast_to", tables.BROADCAST_TO, dtype))


@functools.cache
def _split_v(chip: Chip, dtype: torch.dtype, one_piece: bool, sizes_overflow: bool) -> Route:
    choice = _Choice(chip, "split_v", tables.SPLIT_V, dtype)
    lacking = choice.lacking()
    if _COPY in chip.missing or not (one_piece or sizes_overflow or lacking):
        return _move_bits(choice)
    copy = dataclasses.replace(_broadcast_to(chip, dtype), op="split_v", native=choice.core(dtype))
    if one_piece:
        return dataclasses.replace(copy, reason="One piece holds everything, so it is a copy.")
    cause = lacking or "CANN narrows sizes to int32"
    return dataclasses.replace(
        copy, engine="composite", reason=f"{cause}, so each piece is a copy."
    )


@functools.cache
def _div(chip: Chip, dtype: torch.dtype, divisor: torch.dtype, out: torch.dtype) -> Route:
    choice = _Choice(chip, "div", tables.DIV, dtype)
    if lacking := choice.lacking():
        return choice.without_kernel("host", lacking)
    for needed in (dtype, divisor, out):
        if choice.core(needed) == "unsupported":
            return choice.without_kernel("host", f"CANN's Div refuses {name_of(needed)} here")
    if torch.float64 in (dtype, divisor):
        if out.itemsize == 2:
            reason = "CANN does not promise to round float64 to 16 bits in one step"
            return choice.without_kernel("host", reason)
        return choice.with_kernel("ai_cpu", torch.float64, "The AI Core does not divide float64")
    if out == torch.float64:
        return choice.with_kernel("ai_cpu", torch.float32, "The cast to float64 is on the AI CPU")
    if dtype == divisor == out and (
        dtype == torch.float32 or chip.architecture in tables.DIVIDES_IN_FLOAT32
    ):
        return choice.as_it_is()
    reason = "An operand in float32 makes the AI Core divide in float32"
    return choice.with_kernel("ai_core", torch.float32, reason)


def _without_codec_kernel(chip: Chip, cause: str) -> tuple[Engine, str]:
    if chip.architecture not in tables.RUNS_COMPOSITE_CODECS:
        return "host", f"{cause}, and ordinary ops cannot stand in for it exactly on this chip"
    if tables.INF_NAN_MODE in chip.missing:
        return "host", f"{cause}, and ordinary ops are not exact with {tables.INF_NAN_MODE} off"
    if _COPY in chip.missing:
        return "host", f"The installed CANN lacks {_COPY}"
    return "composite", f"{cause}, so it is built from ordinary AI Core ops"


@functools.cache
def _grouped_quant_max(chip: Chip, dtype: torch.dtype, too_many_groups: bool) -> Route:
    choice = _Choice(chip, "grouped_quant_max", tables.GROUPED_QUANT_MAX, dtype)
    # The symbol exists on every chip, so finding it proves nothing.
    if choice.core(dtype) == "unsupported":
        cause = "CANN has GroupedQuantMax for the 950 only"
    elif lacking := choice.lacking():
        cause = lacking
    elif too_many_groups:
        cause = f"CANN takes at most {tables.MAX_GROUPS} groups, padding included"
    else:
        return choice.as_it_is()
    return choice.without_kernel(*_without_codec_kernel(chip, cause))


@functools.cache
def _grouped_dequant(chip: Chip, dtype: torch.dtype, to_float64: bool) -> Route:
    engine, reason = _without_codec_kernel(chip, "CANN has no such kernel")
    if engine == "composite" and to_float64:
        engine, reason = "ai_cpu", "The cast to float64 is on the AI CPU"
    return Route("grouped_dequant", dtype, "unsupported", engine, None, f"{reason}.")
