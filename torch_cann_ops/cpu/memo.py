"""Checking a call once for each layout.

Asking a tensor about itself from Python is a large part of a short call, and more so when the data
has evicted that code from the CPU's caches. csrc/memo asks from C++.
"""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch

from .._torch_private import EXTENSION_PATH, LAYOUT_GETTERS, LAYOUT_OBJECTS
from ._memo import memoize

Planner = TypeVar("Planner", bound=Callable[..., Any])

CAPACITY = 256

_library = ctypes.CDLL(EXTENSION_PATH)
_getters = [ctypes.cast(_library[name], ctypes.c_void_p).value or 0 for name in LAYOUT_GETTERS]


def by_layout(plan: Planner) -> Planner:
    """Cache a function of dense CPU tensors that depends on neither their values nor addresses.

    Its arguments are positional, and its result must hold no tensor and never be changed.
    """
    return cast(Planner, memoize(plan, CAPACITY, _getters, LAYOUT_OBJECTS, torch.nn.Parameter))
