"""Finds the line of the program from which an op was called."""

import inspect
import os
import sys

import torch

_LIBRARIES = tuple(
    os.path.join(folder, "")
    for folder in (os.path.dirname(torch.__file__), os.path.dirname(os.path.dirname(__file__)))
)


def caller() -> str | None:
    """``file:line`` of the nearest caller outside torch and this package, if there is one."""
    frame = inspect.currentframe()
    while frame is not None:
        file = frame.f_code.co_filename
        # A traced graph's code has a name such as `<eval_with_key>.3`.
        if not file.startswith((*_LIBRARIES, "<eval_with_key>")):
            return f"{_shortened(file)}:{frame.f_lineno}"
        frame = frame.f_back
    return None


def _shortened(file: str) -> str:
    """Relative to the working directory, or else to the entry of ``sys.path`` that holds it."""
    for folder in (os.getcwd(), *sorted(sys.path, key=len, reverse=True)):
        if file.startswith(prefix := os.path.join(os.path.abspath(folder), "")):
            return file.removeprefix(prefix)
    return file
