"""The only place where arguments are checked and where shapes and dtypes are inferred.

Each op's ``check`` refuses a bad call or describes the result, and every back end calls it first.
Its ``rule`` is the Meta kernel: ``check``, then allocation. Sizes may be symbolic throughout.
"""

from . import argmin, broadcast_to, div, grouped_dequant, grouped_quant_max, split_v

__all__ = ["argmin", "broadcast_to", "div", "grouped_dequant", "grouped_quant_max", "split_v"]
