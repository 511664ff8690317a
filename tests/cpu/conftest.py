import contextlib
import os

import pytest
import torch

from tests.aarch64 import emulated
from torch_cann_ops.cli.checks import poisoned_results
from torch_cann_ops.cpu import native


@pytest.fixture(params=["neon"] if os.environ.get("EMULATE_AARCH64") else native.instruction_sets())
def isa(request, monkeypatch):
    """Run the test on each instruction set that this machine has, or on emulated NEON."""
    is_emulated = request.param == "neon"
    kernels = emulated.Kernels() if is_emulated else native.load(request.param)
    monkeypatch.setattr(native, "kernels", kernels)
    yield
    if is_emulated:
        kernels.process.communicate()


@pytest.fixture
def poisoned_memory():
    with poisoned_results():
        yield


@pytest.fixture
def threads():
    """A context manager that sets the number of threads."""

    @contextlib.contextmanager
    def use(count):
        before = torch.get_num_threads()
        torch.set_num_threads(count)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    return use
