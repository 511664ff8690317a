"""Each case on each implementation that a device has."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple
from unittest import mock

import torch

from .. import _torch_private, library
from ..cpu import native, results
from ..npu import current_chip
from ..routing import tables
from ..routing.auditing import audit
from ..routing.settings import settings
from . import cases, features, probes
from .cases import Case
from .comparing import as_list, difference, move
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
    every_case = cases.every_case()
    if device.type == "npu":
        return [*(_on_npu(case, device) for case in every_case), *_probes(device)]
    if device.type != "cpu":
        return [_check(case, "composite", _compare, device) for case in every_case]
    on_each_isa = [
        _check(case, name_of_isa(isa), _on_cpu, isa)
        for isa in native.instruction_sets()
        for case in every_case
    ]
    composite = [_check(case, "composite", _on_cpu, None) for case in every_case]
    return [*on_each_isa, *composite, *map(_feature, features.FEATURES)]


def _feature(name: str) -> Check:
    def run() -> Outcome:
        found = features.mismatch(name)
        return Outcome("failed", found) if found else Outcome("passed")

    return Check(Label(name, "this PyTorch", name, None), run)


def _check(case: Case, implementation: str, run: Callable[..., Outcome], *args: Any) -> Check:
    label = Label(case.name, case.op, implementation, None)
    return Check(label, functools.partial(run, case, *args))


def _compare(
    case: Case,
    device: torch.device,
    function: Callable[..., Any] | None = None,
    excused: int | None = None,
) -> Outcome:
    """The values of the output whose index is ``excused`` may differ."""
    function = function or getattr(torch.ops.cann, case.op)
    results = as_list(function(*(move(value, device) for value in case.args), **case.kwargs))
    expected = as_list(case.expected)
    if len(results) != len(expected):
        return Outcome("failed", f"{len(results)} outputs, not {len(expected)}")
    copies = case.op.startswith(("broadcast_to", "split_v"))
    outcome = Outcome("passed")
    for index, (got, want) in enumerate(zip(results, expected, strict=True)):
        if got.device.type != device.type or not got.is_contiguous():
            return Outcome("failed", f"output {index} is on {got.device}, strides {got.stride()}")
        if found := difference(got, want, nan_payloads=copies):
            if index != excused or (got.dtype, got.shape) != (want.dtype, want.shape):
                return Outcome("failed", f"output {index}: {found}")
            outcome = Outcome("finding", found)
    return outcome


def _on_cpu(case: Case, isa: str | None) -> Outcome:
    """With no instruction set, runs the composite form."""
    with _cpu_kernels(isa or native.isa):
        return _compare(case, torch.device("cpu"), None if isa else library.OPS[case.op].composite)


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


def _on_npu(case: Case, device: torch.device) -> Check:
    chip, question = current_chip(), case.question
    kernel = getattr(tables, case.op.upper(), None)
    if question is None and kernel and chip.architecture in kernel.undocumented:
        question = f"Does {kernel.entry_point} work on this chip, which its manual omits?"
    # The two differences that the manual allows the 950.
    excused = None
    if question == cases.SUBNORMAL_DIVISION and chip.architecture in tables.FLUSHES_SUBNORMALS:
        excused = 0
    elif question == cases.NONFINITE_AMAX and chip.architecture in tables.SATURATES_16_BIT_AMAX:
        excused = 1

    def run() -> Outcome:
        with settings(slow_path="allow"), audit(chip.name) as report:
            outcome = _compare(case, device, excused=excused)
        (route,) = report
        if outcome.status == "finding" and route.engine != "ai_core":
            outcome = outcome._replace(status="failed")
        return outcome._replace(route=route.engine)

    return Check(Label(case.name, case.op, "npu", question), run)


def _probes(device: torch.device) -> Iterator[Check]:
    def answer(probe: probes.Probe) -> Outcome:
        found = probe(device)
        return Outcome("finding", found) if found else Outcome("passed")

    for question, probe in probes.QUESTIONS.items():
        yield Check(Label(question, None, "npu", question), functools.partial(answer, probe))
