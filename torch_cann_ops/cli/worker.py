"""Running checks in another process, which is replaced when one of them wrecks it.

A kernel may crash, and a launch that fails leaves torch_npu's task queue unusable. Only that
process touches the device, since some cards take one process at a time.
"""

import faulthandler
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import torch

from . import doctor, text
from .checks import Check, Label, Outcome

Suite = Callable[[torch.device], list[Check]]

_checks: list[Check] = []  # in the other process


class UnusableDeviceError(Exception):
    """The checks cannot start."""


class Worker:
    def __init__(self, device: str, suite: Suite) -> None:
        self._device, self._suite = device, suite
        self._pool: ProcessPoolExecutor | None = None
        self.diagnosis = doctor.Diagnosis()

    def start(self) -> list[Label]:
        # Threads that spin while they wait make a busy machine many times slower.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            self.diagnosis = self._pool.submit(doctor.examine).result()
            return self._pool.submit(_prepare, self._device, self._suite).result()
        except Exception as error:
            raise UnusableDeviceError(text.describe(error)) from error

    def run(self, index: int) -> Outcome:
        if self._pool is None:
            self.start()
        assert self._pool is not None
        try:
            outcome, usable = self._pool.submit(_run, self._device, index).result()
        except BrokenProcessPool:
            outcome, usable = Outcome("failed", "the process crashed"), False
        if not usable:
            self.close()
        return outcome

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None


def _prepare(name: str, suite: Suite) -> list[Label]:
    faulthandler.enable()
    device = torch.device(name)
    _try_device(name)
    _checks[:] = suite(device)
    return [check.label for check in _checks]


def _run(device: str, index: int) -> tuple[Outcome, bool]:
    """Also returns whether the device still works."""
    try:
        outcome = _checks[index].run()
    except Exception as error:
        outcome = Outcome("failed", text.describe(error))
    try:
        _try_device(device)
    except RuntimeError:
        return outcome, False
    return outcome, True


def _try_device(device: str) -> None:
    # A stopped queue drops work in silence, and only a non-blocking copy goes through it.
    data = torch.randint(2**31, [8])
    if data.to(device, non_blocking=True).tolist() != data.tolist():
        raise RuntimeError("a copy to the device and back came out different")
