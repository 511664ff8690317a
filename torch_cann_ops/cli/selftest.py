"""Comparing every op with a reference, on the user's own device."""

import contextlib
import sys

from ..emulator import cards
from . import checks, report, text
from .checks import Label, Outcome
from .worker import Suite, UnusableDeviceError, Worker


def run(device: str, suite: Suite = checks.for_device) -> int:
    """Prints the report. Returns 0 if all is well, 1 for a mismatch, and 2 if it cannot finish."""
    results: list[tuple[Label, Outcome]] = []
    stopped = None
    with contextlib.closing(Worker(device, suite)) as worker:
        try:
            labels = worker.start()
            for index, label in enumerate(labels):
                _show_progress(labels, index)
                results.append((label, worker.run(index)))
        except UnusableDeviceError as error:
            stopped = f"cannot use the device {device!r}: {error}"
        except KeyboardInterrupt:
            stopped = "interrupted"
    if sys.stderr.isatty():
        print(end="\r\x1b[K", file=sys.stderr, flush=True)

    failed, cases = len(report.failures(results)), sum(bool(label.op) for label, _ in results)
    verdict = "INCOMPLETE" if stopped else "FAILED" if failed else "PASSED"
    summary = f"{verdict}: {failed} of {cases} cases failed on {device}"
    if device.startswith("npu") and cards.active():
        summary += ", an emulated card. That says nothing about Ascend hardware"
    print(
        text.paragraphs(
            f"python -m torch_cann_ops selftest --device {device}",
            str(worker.diagnosis) if worker.diagnosis.facts else "",
            report.describe(results),
            f"{summary}; {stopped}" if stopped else summary,
        )
    )
    return 2 if stopped else int(bool(failed))


def _show_progress(labels: list[Label], index: int) -> None:
    """One line that is rewritten on a terminal; in a log, a line for each op."""
    label, count = labels[index], f"[{index + 1}/{len(labels)}]"
    if sys.stderr.isatty():
        line = f"{count} {label.implementation}: {label.name}"
        print(end=f"\r\x1b[K{line:.79}", file=sys.stderr, flush=True)
    elif index == 0 or label.op != labels[index - 1].op:
        print(count, f"{label.implementation}: {label.op or 'probes'}", file=sys.stderr, flush=True)
