import signal

import pytest


@pytest.fixture(autouse=True)
def _interruptible():
    """A shell's background job ignores SIGINT, and so would every command that a test starts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
