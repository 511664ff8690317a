"""The route of a call, and the steps from which each op's routing function builds it."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import torch

from ..meta.common import either
from . import tables
from .chips import UNKNOWN, Chip
from .tables import Core, Kernel

Engine = Literal["ai_core", "composite", "ai_cpu", "host", "refused", "unknown", "transfer"]

INT32_MAX = 2**31 - 1
COPY = tables.BROADCAST_TO.entry_point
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


#: Takes a chip and then an op's own arguments, which must already have been checked.
Router = Callable[..., Route]


class Choice(NamedTuple):
    """Makes the routes that an op may take for one dtype on one chip."""

    chip: Chip
    op: str
    kernel: Kernel
    dtype: torch.dtype

    def core(self, dtype: torch.dtype, kernel: Kernel | None = None) -> Core:
        return (kernel or self.kernel).core(self.chip.architecture, dtype)

    def lacking(self) -> str | None:
        """A function that the installed CANN lacks. Every op may need to copy."""
        missing = (name for name in (self.kernel.entry_point, COPY) if name in self.chip.missing)
        return next((f"The installed CANN lacks {name}" for name in missing), None)

    def without_kernel(self, engine: Engine, reason: str) -> Route:
        native = self.core(self.dtype)
        return Route(
            self.op, self.dtype, native, engine, None, f"{reason}.", waits=engine == "host"
        )

    def with_kernel(self, engine: Engine, carrier: torch.dtype, reason: str) -> Route:
        if self.chip.architecture in self.kernel.undocumented:
            reason += "; CANN's code accepts this chip, though its manual does not list it"
        native, entry_point = self.core(self.dtype), self.kernel.entry_point
        return Route(self.op, self.dtype, native, engine, entry_point, f"{reason}.", carrier)

    def as_it_is(self) -> Route:
        return self.with_kernel("ai_core", self.dtype, "The AI Core takes this dtype as it is")

    def unknown(self, reason: str) -> Route:
        entry_point = self.kernel.entry_point
        return Route(self.op, self.dtype, "unknown", "unknown", entry_point, f"{reason}.")

    def through_torch_npu(self, limits: Mapping[str, bool]) -> Route:
        """The route of torch_npu's own op. ``limits`` tells whether the call breaks each one."""
        entry_point, architecture = self.kernel.entry_point, self.chip.architecture
        if architecture in (*self.kernel.undocumented, "960", UNKNOWN):
            return self.unknown(f"CANN's manual does not list {entry_point} for this chip")
        accepted = sorted(map(name_of, self.kernel.accepted[architecture]))
        if not accepted:
            return self.without_kernel("refused", f"This chip has no {entry_point}")
        limits = {f"takes only {either(accepted)}": name_of(self.dtype) not in accepted, **limits}
        if broken := next((limit for limit, is_broken in limits.items() if is_broken), None):
            return self.without_kernel("refused", f"On this chip {entry_point} {broken}")
        return self.as_it_is()

    def as_bits(self) -> Route:
        """Bits can travel as any dtype whose size divides theirs. Every AI Core takes uint8."""
        if lacking := self.lacking():
            return self.without_kernel("host", lacking)
        size = self.dtype.itemsize
        # An integer of the same size comes first, since a float path might rewrite NaNs.
        same_size = [carrier for carrier in _INTEGER_CARRIERS if carrier.itemsize == size]
        smaller = [carrier for carrier in _INTEGER_CARRIERS if carrier.itemsize < size]
        candidates = (*same_size, self.dtype, *smaller)
        carrier = next(dtype for dtype in candidates if self.core(dtype) == "ai_core")
        if carrier == self.dtype:
            return self.as_it_is()
        reason = f"Its bits travel as {name_of(carrier)}, which the AI Core takes"
        return self.with_kernel("ai_core", carrier, reason)
