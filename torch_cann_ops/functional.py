"""Pickled modules and FX graphs may refer to these functions by this module's name."""

from .ops.argmin import argmin
from .ops.broadcast_to import broadcast_to
from .ops.div import div
from .ops.grouped_dequant import grouped_dequant
from .ops.grouped_quant_max import grouped_quant_max
from .ops.split_v import split_v, split_v_dynamic, split_v_dynamic_dim

__all__ = [
    "argmin",
    "broadcast_to",
    "div",
    "grouped_dequant",
    "grouped_quant_max",
    "split_v",
    "split_v_dynamic",
    "split_v_dynamic_dim",
]
