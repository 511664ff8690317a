import pytest

from torch_cann_ops import settings
from torch_cann_ops.npu import _torch_npu_private, aclnn, current_chip, symbols


@pytest.fixture
def slow_paths_allowed():
    with settings(slow_path="allow"):
        yield


@pytest.fixture(params=["queued", "direct"])
def launch_mode(request, monkeypatch):
    """Runs the test as usual, and then as if torch_npu no longer exported its task queue."""
    if request.param == "direct":
        monkeypatch.setattr(_torch_npu_private, "TASK_QUEUE_SYMBOLS", ("renamed",) * 3)
    aclnn._launcher.cache_clear()
    assert aclnn.uses_task_queue() == (request.param == "queued")
    yield request.param
    aclnn._launcher.cache_clear()


@pytest.fixture
def without(monkeypatch):
    """A function that hides an aclnn function from this package, though not from torch_npu."""
    find = symbols.find_phases

    def hide(function):
        monkeypatch.setattr(
            symbols, "find_phases", lambda name: None if name == function else find(name)
        )
        current_chip.cache_clear()

    yield hide
    current_chip.cache_clear()
