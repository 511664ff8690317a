import contextlib
import gc
import os
import tempfile

import pytest
import torch

from tests import standin
from torch_cann_ops.npu import replay

# The compile cache does not see edits to a rule or a backward formula, so start with an empty one.
_compile_cache = tempfile.TemporaryDirectory(prefix="inductor-")
os.environ["TORCHINDUCTOR_CACHE_DIR"] = _compile_cache.name


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _no_remembered_launches():
    """Tests change the chip, the installed CANN and the launch mode, which a process never does."""
    replay.forget()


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


def pytest_collection_finish():
    # Each later collection would walk all of PyTorch's objects, and pytest ends with several.
    gc.freeze()


def pytest_collection_modifyitems(config, items):
    def applies(item):
        marker = item.get_closest_marker("played_as")
        return not (marker and standin.is_active()) or standin.soc().startswith(marker.args)

    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)

    # PyTorch imports an installed torch_npu by itself, which adds `torch.npu`.
    has_npu = hasattr(torch, "npu") and torch.npu.is_available()
    missing = {
        "npu": None if has_npu else "needs an NPU; `python -m tests.npu` runs it on the stand-in",
        "standin": None if standin.is_active() else "needs the stand-in: `python -m tests.npu`",
    }
    for item in items:
        for marker, reason in missing.items():
            if reason and item.get_closest_marker(marker):
                item.add_marker(pytest.mark.skip(reason=reason))
