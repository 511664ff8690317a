"""Kernels for Ascend NPUs: check the call, ask for its route, and follow it.

Importing this package loads neither torch_npu nor CANN.
"""

from . import argmin, broadcast_to, div, grouped_dequant, grouped_quant_max, split_v
from .device import current_chip
from .ge import refusing_early, register_converter
from .replay import replaying

__all__ = [
    "argmin",
    "broadcast_to",
    "current_chip",
    "div",
    "grouped_dequant",
    "grouped_quant_max",
    "refusing_early",
    "register_converter",
    "replaying",
    "split_v",
]
