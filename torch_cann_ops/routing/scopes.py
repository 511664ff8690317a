"""State that lasts for a ``with`` block."""

import contextlib
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TypeVar

import torch

Value = TypeVar("Value")


class _OpenBlocks(threading.local):
    """Counted, since the blocks of asyncio tasks can end in any order."""

    count = 0
    was_multithreaded = True


_blocks = _OpenBlocks()


@contextlib.contextmanager
def scoped(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    """Set a variable for this thread or task, and for the backward passes that it starts."""
    token = variable.set(value)
    if not _blocks.count:
        # Autograd would run a device's backward on a thread of its own, which sees no variable.
        _blocks.was_multithreaded = torch.autograd.is_multithreading_enabled()
        torch.autograd.set_multithreading_enabled(False)
    _blocks.count += 1
    try:
        yield
    finally:
        _blocks.count -= 1
        if not _blocks.count:
            torch.autograd.set_multithreading_enabled(_blocks.was_multithreaded)
        variable.reset(token)
