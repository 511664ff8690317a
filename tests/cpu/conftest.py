import contextlib
import os

import pytest
import torch

from tests.aarch64 import emulated
from torch_cann_ops.cli.checks import poisoned_results
from torch_cann_ops.cpu import native

INSTRUCTION_SETS = ["neon"] if os.environ.get("EMULATE_AARCH64") else native.instruction_sets()


@contextlib.contextmanager
def loaded(isa):
    if isa != "neon":
        yield native.load(isa)
        return
    kernels = emulated.Kernels()
    yield kernels
    kernels.process.communicate()


@pytest.fixture(params=INSTRUCTION_SETS)
def isa(request, monkeypatch):
    """Run the test on each instruction set that this machine has, or on emulated NEON."""
    with loaded(request.param) as kernels:
        monkeypatch.setattr(native, "kernels", kernels)
        yield


@pytest.fixture(params=[INSTRUCTION_SETS], ids="+".join)
def check_every_form(request, monkeypatch, threads):
    """A function that checks a call on each instruction set, and in composite form.

    Unlike `isa`, this lets them share the inputs and the reference, which are most of the cost.
    """

    def check(record, call, thread_count=None):
        expected = call(record.reference)
        for isa, kernels in modules.items():
            monkeypatch.setattr(native, "kernels", kernels)
            with threads(thread_count or torch.get_num_threads()):
                result = call(record.op)
            record.check(call, result, expected, isa)
        record.check(call, call(record.facts.composite), expected, "composite")

    with contextlib.ExitStack() as stack:
        modules = {isa: stack.enter_context(loaded(isa)) for isa in request.param}
        yield check


@pytest.fixture
def poisoned_memory():
    with poisoned_results():
        yield
