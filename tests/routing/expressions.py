"""The route of a Python expression: the worst among the calls that it makes."""

import contextlib
import warnings

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from torch_cann_ops.routing import aten
from torch_cann_ops.routing.chips import Chip

WORST_FIRST = ("refused", "host", "ai_cpu", "unknown", "ai_core", "transfer")


def chip(architecture):
    return Chip(f"Ascend{architecture}", architecture)


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.calls.append((op, args, kwargs or {}))
        return op(*args, **(kwargs or {}))


def calls_of(expression, **names):
    """The calls, up to one that the CPU refuses. Inference mode leaves composites whole."""
    names = {"torch": torch, "F": torch.nn.functional, **names}
    with warnings.catch_warnings(), torch.inference_mode(), Calls() as mode:
        warnings.simplefilter("ignore")
        with contextlib.suppress(RuntimeError, IndexError):
            eval(expression, names)
    return mode.calls


def routes_of(architecture, calls):
    routes = (aten.route(chip(architecture), *call, lambda tensor: True) for call in calls)
    return [route for route in routes if route]


def worst(routes):
    return min(routes, key=lambda route: (WORST_FIRST.index(route.engine), not route.waits))


def route_of(architecture, expression, **names):
    return worst(routes_of(architecture, calls_of(expression, **names)))
