"""The steps in which rules are written: enter an aclnn function, cast, run a kernel, wait."""

import dataclasses
import enum
from collections.abc import Callable
from typing import Any

import torch

from ..._torch_private import Op
from ..chips import Chip
from ..routes import name_of
from . import layouts, tables
from .operands import Operand, Value, is_scalar, operands_in

_MAX_RANK = 8

Rule = Callable[..., None]
#: By op, as ``"max"``, or by overload, as ``"max.dim"``. In-place and ``out=`` forms share one.
RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Registers a function of a :class:`Call` and the op's arguments, with ``self`` as ``x``."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


class Finding(enum.IntEnum):
    """What can be said about a call. The first that applies decides its route."""

    REFUSED = enum.auto()
    HOST = enum.auto()
    UNDOCUMENTED = enum.auto()
    SLOW_KERNEL = enum.auto()
    SLOW_CAST = enum.auto()
    SLOW_LAYOUT = enum.auto()
    DOUBT = enum.auto()
    TRANSFER = enum.auto()


@dataclasses.dataclass
class Plan:
    """What has been found about one call of an op, and the calls that it is made of."""

    chip: Chip
    findings: dict[Finding, str] = dataclasses.field(default_factory=dict)
    wait: str | None = None
    launches: bool = False
    entry_point: str | None = None
    carrier: torch.dtype | None = None
    #: In a composite, the first part that is at fault, with its arguments.
    culprit: tuple[Op, dict[str, Any]] | None = None

    @property
    def architecture(self) -> str:
        # CANN's source treats the 960 as a 950 wherever it names it.
        return "950" if self.chip.architecture == "960" else self.chip.architecture

    @property
    def is_clear(self) -> bool:
        """Whether no kernel so far is at fault or in doubt."""
        return self.findings.keys() <= {Finding.TRANSFER}

    def note(self, finding: Finding, reason: str) -> None:
        self.launches = True
        self.findings.setdefault(finding, reason)


def _listed(dtypes: frozenset[torch.dtype]) -> str:
    *most, last = sorted(map(name_of, dtypes))
    return f"{', '.join(most)} and {last}" if most else last


class Call:
    """One call of an op, as its rule sees it."""

    def __init__(
        self, plan: Plan, arguments: dict[str, Any], destination: Operand | None = None
    ) -> None:
        self.plan = plan
        self.architecture = plan.architecture
        self.operands = operands_in(arguments)
        #: The tensor that an in-place or ``out=`` form writes.
        self.destination = destination
        self.in_place = destination is not None and destination is arguments.get("x")
        self.is_left_to_pytorch = False
        #: CANN launches nothing for an empty tensor, and torch_npu may not even call it.
        self.is_empty = any(operand.numel == 0 for operand in self.operands)

    def on(self, *architectures: str) -> bool:
        return self.architecture in architectures

    def then(self, name: str, *, into: Operand | None = None, **arguments: Any) -> None:
        """Follows the rule of another op that this one calls."""
        RULES[name](Call(self.plan, arguments, into), **arguments)

    def leave_to_pytorch(self) -> None:
        """torch_npu's kernel hands this form of call to PyTorch's composite."""
        self.is_left_to_pytorch = True

    def accepts(self, entry_point: str, dtype: torch.dtype) -> bool:
        return dtype in tables.ENTRY_POINTS[entry_point].accepted[self.architecture]

    def takes(self, kernel: str, dtype: torch.dtype) -> bool:
        """Whether the dtype is on the kernel's AI Core list."""
        return dtype in tables.KERNELS[kernel].ai_core[self.architecture]

    def enter(self, entry_point: str, *dtypes: torch.dtype, strided: bool = False) -> None:
        """Calls an aclnn function, which checks these dtypes and makes its operands contiguous.

        With ``strided`` it reads them as they are.
        """
        plan, table = self.plan, tables.ENTRY_POINTS[entry_point]
        name = f"aclnn{'Inplace' if self.in_place and table.has_in_place else ''}{entry_point}"
        plan.launches = True
        if plan.is_clear:
            plan.entry_point, plan.carrier = name, dtypes[0]
        if name in plan.chip.missing:
            plan.note(Finding.UNDOCUMENTED, f"The installed CANN lacks {name}")
            return
        for dtype in dtypes:
            self._check_dtype(name, table.accepted[self.architecture], dtype)
        rank = max((operand.ndim for operand in self.operands), default=0)
        if rank > _MAX_RANK and table.checks_rank:
            self.refuse(f"{name} takes at most {_MAX_RANK} dims, not {rank}, so merge some first")
        elif rank > _MAX_RANK:
            self.doubt(f"{name} does not check for {rank} dims, but few kernels take over 8")
        if self.architecture in (
            table.undocumented_in_place if self.in_place else table.undocumented
        ):
            reason = f"CANN's manual denies {name} on this chip, though its code accepts the call"
            plan.note(Finding.UNDOCUMENTED, reason)
        for operand in () if strided else self.operands:
            self.read(operand)
        if self.destination:
            self.write(self.destination)

    def _check_dtype(self, name: str, accepted: frozenset[torch.dtype], dtype: torch.dtype) -> None:
        if dtype not in tables.KNOWN_DTYPES:
            self.plan.note(Finding.UNDOCUMENTED, f"The tables do not cover {name_of(dtype)}")
        elif not accepted:
            self.refuse(f"{name} takes no dtype on this chip, so compute it on the CPU")
        elif dtype not in accepted:
            self.refuse(f"{name} takes {_listed(accepted)} on this chip, not {name_of(dtype)}")

    def run(self, kernel: str, dtype: torch.dtype, *, slow_for: str | None = None) -> None:
        """Runs a kernel. ``slow_for`` names a form of call that keeps it off the AI Core."""
        name = kernel.partition(":")[0]
        if self.plan.is_clear:
            self.plan.carrier = dtype
        if not tables.KERNELS[kernel].ai_core[self.architecture]:
            self._slow(Finding.SLOW_KERNEL, f"CANN's {name} runs only on the AI CPU on this chip")
        elif not self.takes(kernel, dtype):
            self._slow(Finding.SLOW_KERNEL, f"CANN's {name} runs {name_of(dtype)} on the AI CPU")
        elif slow_for:
            self._slow(Finding.SLOW_KERNEL, f"CANN's {name} runs on the AI CPU for {slow_for}")

    def cast(self, source: torch.dtype, *targets: torch.dtype) -> None:
        """Casts to each target in turn."""
        for target in targets:
            if source != target:
                self._cast(source, target)
            source = target

    def _cast(self, source: torch.dtype, target: torch.dtype) -> None:
        pair = f"{name_of(source)} to {name_of(target)}"
        if not {source, target} <= tables.KNOWN_DTYPES:
            self.doubt(f"The tables do not cover a cast of {pair}")
        elif target in tables.CASTS[source][self.architecture]:
            return
        elif self.takes("Cast:ai_cpu", source) and self.takes("Cast:ai_cpu", target):
            self._slow(Finding.SLOW_CAST, f"CANN casts {pair} on the AI CPU")
        else:
            self.refuse(f"Neither core of this chip casts {pair}, so cast it on the CPU")

    def cast_all(self, dtype: torch.dtype, *values: Value | None) -> None:
        """Casts those that are tensors on the device."""
        for value in values:
            if isinstance(value, Operand) and not is_scalar(value):
                self.cast(value.dtype, dtype)

    def result(self, computed: torch.dtype, returned: torch.dtype | None = None) -> None:
        """Casts the result to the destination's dtype, or else to the one that the op returns."""
        self.cast(computed, self.destination.dtype if self.destination else returned or computed)

    def move(self, kernel: str, dtype: torch.dtype, purpose: str) -> None:
        """Runs a kernel that only rearranges an operand."""
        if not self.takes(kernel, dtype):
            reason = f"CANN's {kernel} {purpose}, and runs {name_of(dtype)} on the AI CPU"
            self._slow(Finding.SLOW_LAYOUT, reason)

    def read(self, x: Operand) -> None:
        for kernel in layouts.kernels_to_read(x) if x.on_device else ():
            self.move(kernel, x.dtype, "makes a strided operand contiguous")

    def write(self, x: Operand) -> None:
        if x.is_contiguous or not x.on_device or not x.numel:
            return
        permuted = layouts.is_permuted(x)
        self.move("Transpose" if permuted else "ViewCopy", x.dtype, "writes into a strided tensor")
        if not (permuted or self.on("950") or layouts.suits_view_copy(x)):
            reason = "CANN's ViewCopy writes into a view with these strides on the AI CPU"
            self._slow(Finding.SLOW_LAYOUT, reason)

    def _slow(self, finding: Finding, reason: str) -> None:
        if not self.is_empty:
            self.plan.note(finding, reason)

    def refuse(self, reason: str) -> None:
        if self.is_empty:
            self.doubt(f"{reason}; an empty tensor may not get that far")
        elif Finding.DOUBT not in self.plan.findings:  # or it may follow from a guess
            self.plan.note(Finding.REFUSED, reason)

    def leave_to_aclop(self) -> None:
        self.doubt("torch_npu compiles this call through aclop, which the tables do not cover")

    def doubt(self, reason: str) -> None:
        self.plan.note(Finding.DOUBT, reason)

    def wait(self, reason: str) -> None:
        self.plan.launches = True
        self.plan.wait = self.plan.wait or reason

    def transfer(self, reason: str, *, waits: bool = True) -> None:
        """A copy between host and device, which is the whole call."""
        self.plan.note(Finding.TRANSFER, reason)
        if waits:
            self.wait(reason)

    def fall_back(self, reason: str) -> None:
        """Runs the CPU's kernel, between copies."""
        self.plan.note(Finding.HOST, f"{reason}, so it copies the operands to the host and back")
        self.wait(reason)
