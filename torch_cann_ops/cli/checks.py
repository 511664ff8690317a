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
from ..registry import OpaqueOp
from ..routing.routes import Route
from ..routing.settings import settings
from ..samples.calls import Question
from . import cases, features, probes
from .cases import Trial
from .comparing import difference, move_call
from .doctor import name_of_isa


class Outcome(NamedTuple):
    status: Literal["passed", "failed", "finding"]  # a finding is an answer that breaks no promise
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
        taken = (trial for trial in trials if _route(trial).engine != "refused")
        return [*(_on_npu(trial, device) for trial in taken), *_probes(device)]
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
    outcome = Outcome("passed")
    for index, (got, want) in enumerate(zip(results, trial.expected, strict=True)):
        in_place = _torch_private.writes_to_arguments(trial.op.overload)
        if got.device.type != device.type or not (in_place or got.is_contiguous()):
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


def _on_npu(trial: Trial, device: torch.device) -> Check:
    architecture, asks, kernel = current_chip().architecture, trial.asks, trial.op.cann_kernel
    if asks is None and kernel and architecture in kernel.undocumented:
        asks = Question(f"Does {kernel.entry_point} work on this chip, which its manual omits?")
    excused = asks.output if asks and architecture in asks.expect_no_on else None

    def run() -> Outcome:
        with settings(slow_path="allow"):
            outcome = _compare(trial, device, excused=excused)
        engine = _route(trial).engine
        if outcome.status == "finding" and engine != "ai_core":
            outcome = outcome._replace(status="failed")
        return outcome._replace(route=engine)

    return Check(Label(trial.name, trial.op.name, "npu", asks.text if asks else None), run)


def _probes(device: torch.device) -> Iterator[Check]:
    def answer(probe: probes.Probe) -> Outcome:
        found = probe(device)
        return Outcome("finding", found) if found else Outcome("passed")

    for question, probe in probes.QUESTIONS.items():
        yield Check(Label(question, None, "npu", question), functools.partial(answer, probe))
