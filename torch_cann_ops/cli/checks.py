"""Each case on each implementation that a device has."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple
from unittest import mock

import torch

from .. import _torch_private
from ..cpu import native, results
from ..emulator import cards
from ..npu import current_chip
from ..registry import OpaqueOp, PlainOp
from ..routing import chips
from ..routing.routes import Route
from ..routing.settings import settings
from ..samples.calls import Question
from . import cases, features, probes, text
from .cases import Trial
from .comparing import difference, move_call
from .doctor import cann_is_older, name_of_isa


class Outcome(NamedTuple):
    # A finding is an answer that breaks no promise. An open case is one of which none was made.
    status: Literal["passed", "failed", "finding", "open"]
    detail: str = ""
    route: str = ""


class Label(NamedTuple):
    name: str
    op: str | None  # None for a probe, which checks no op
    implementation: str
    question: str | None


class Check(NamedTuple):
    label: Label
    run: Callable[[], Outcome]


def for_device(device: torch.device) -> list[Check]:
    trials = cases.every_trial()
    if device.type == "npu" and (card := cards.active()):
        # It cannot answer questions about CANN, so none is asked.
        trials = [dataclasses.replace(trial, chip=card.chip) for trial in trials]
        taken = (trial for trial in trials if _route(trial).engine != "refused")
        return [_check(trial, "emulated card", _compare, device) for trial in taken]
    if device.type == "npu":
        trials = [dataclasses.replace(trial, chip=current_chip()) for trial in trials]
        return [*(_on_npu(trial, device) for trial in filter(_may_run, trials)), *_probes(device)]
    if device.type != "cpu":
        return [_check(trial, "composite", _compare, device) for trial in trials]
    on_each_isa = [
        _check(trial, name_of_isa(isa), _on_cpu, isa)
        for isa in native.instruction_sets()
        for trial in trials
        if isinstance(trial.op, OpaqueOp)
    ]
    composite = [
        _check(trial, "composite", _on_cpu, None)
        for trial in trials
        if not trial.needs_another_device
    ]
    return [*on_each_isa, *composite, *map(_feature, features.FEATURES)]


def _feature(name: str) -> Check:
    def run() -> Outcome:
        found = features.mismatch(name)
        return Outcome("failed", found) if found else Outcome("passed")

    return Check(Label(name, "this PyTorch", name, None), run)


def _check(trial: Trial, implementation: str, run: Callable[..., Outcome], *args: Any) -> Check:
    label = Label(trial.name, trial.op.name, implementation, None)
    return Check(label, functools.partial(run, trial, *args))


def _compare(
    trial: Trial,
    device: torch.device,
    function: Callable[..., Any] | None = None,
    excused: int | None = None,
) -> Outcome:
    """The values of the output whose index is ``excused`` may differ."""
    op = function or trial.op.overload.overloadpacket
    results = trial.results(op, move_call(trial.call, device))
    if len(results) != len(trial.expected):
        return Outcome("failed", f"{len(results)} outputs, not {len(trial.expected)}")
    # On an NPU a twin's results are torch_npu's, which may be its arguments.
    is_torch_npus = isinstance(trial.op, PlainOp) and device.type == "npu"
    any_strides = is_torch_npus or _torch_private.writes_to_arguments(trial.op.overload)
    outcome = Outcome("passed")
    for index, (got, want) in enumerate(zip(results, trial.expected, strict=True)):
        if got.device.type != device.type or not (any_strides or got.is_contiguous()):
            return Outcome("failed", f"output {index} is on {got.device}, strides {got.stride()}")
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return Outcome("failed", f"output {index}: {difference(got, want)}")
        if found := trial.mismatch(index, got):
            if index != excused:
                return Outcome("failed", f"output {index}: {found}")
            outcome = Outcome("finding", found)
    return outcome


def _on_cpu(trial: Trial, isa: str | None) -> Outcome:
    """With no instruction set, runs the composite form."""
    with _cpu_kernels(isa or native.isa):
        return _compare(trial, torch.device("cpu"), None if isa else trial.op.composite)


def poisoned_results() -> contextlib.AbstractContextManager[Any]:
    """Fill new CPU results, so that an element left unwritten cannot hold an earlier answer."""
    allocate = _torch_private.empty_strided_cpu

    def poisoned(*args: Any) -> Any:
        tensor = allocate(*args)
        tensor.untyped_storage().fill_(0xA5)
        return tensor

    return mock.patch.object(results, "empty_strided_cpu", poisoned)


@contextlib.contextmanager
def _cpu_kernels(isa: str) -> Iterator[None]:
    with mock.patch.object(native, "kernels", native.load(isa)), poisoned_results():
        yield


def _route(trial: Trial) -> Route:
    return trial.op.route(trial.chip or current_chip(), *trial.call.args, **trial.call.kwargs)


def _may_run(trial: Trial) -> bool:
    """Where a twin's route is unknown, a call that no known chip takes is not worth trying."""
    engine = _route(trial).engine
    if engine == "unknown" and isinstance(trial.op, PlainOp):
        known = (dataclasses.replace(trial, chip=chips.named(name)) for name in ("910B", "950"))
        return any(_route(elsewhere).engine == "ai_core" for elsewhere in known)
    return engine != "refused"


def _predates(twin: PlainOp) -> bool:
    """Whether the installed torch_npu or CANN may lack the op, or one of its modes."""
    theirs = getattr(torch.ops.npu, twin.torch_npu_op, None)
    arguments = _torch_private.defaults_of(theirs.default) if theirs else {}
    return not twin.defaults.keys() <= arguments.keys() or cann_is_older()


def _on_npu(trial: Trial, device: torch.device) -> Check:
    op, engine, architecture = trial.op, _route(trial).engine, current_chip().architecture
    asks, kernel = trial.asks, op.cann_kernel
    is_unlisted = isinstance(op, PlainOp) and engine == "unknown"
    is_older = isinstance(op, PlainOp) and _predates(op)
    if asks is None and kernel and (is_unlisted or architecture in kernel.undocumented):
        asks = Question(f"Does {kernel.entry_point} work on this chip, which its manual omits?")
    if asks is None and is_older:
        asks = Question(f"Does {op.name} work with this older torch_npu or CANN?")
    excused = asks.output if asks and architecture in asks.expect_no_on else None

    def run() -> Outcome:
        try:
            with settings(slow_path="allow"):
                outcome = _compare(trial, device, excused=excused)
        except (AttributeError, RuntimeError) as error:
            if not (is_unlisted or is_older):
                raise
            outcome = Outcome("open", text.describe(error))
        if outcome.status == "failed" and is_unlisted:
            outcome = outcome._replace(status="open")
        elif outcome.status == "finding" and engine != "ai_core":
            outcome = outcome._replace(status="failed")
        return outcome._replace(route=engine)

    return Check(Label(trial.name, trial.op.name, "npu", asks.text if asks else None), run)


def _probes(device: torch.device) -> Iterator[Check]:
    def answer(probe: probes.Probe) -> Outcome:
        found = probe(device)
        return Outcome("finding", found) if found else Outcome("passed")

    for question, probe in probes.QUESTIONS.items():
        yield Check(Label(question, None, "npu", question), functools.partial(answer, probe))
