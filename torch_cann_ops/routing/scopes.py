"""State that lasts for a ``with`` block."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TypeVar

import torch

Value = TypeVar("Value")


@contextlib.contextmanager
def scoped(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    """Set a variable for this thread, and for the backward passes that it starts."""
    token = variable.set(value)
    try:
        # Autograd would run a device's backward on a thread of its own, which sees no variable.
        with torch.autograd.set_multithreading_enabled(False):
            yield
    finally:
        variable.reset(token)
