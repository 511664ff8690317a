"""CPU kernels: check the call, allocate the result, and hand pointers to csrc/cpu."""

from . import argmin, broadcast_to, div, grouped_dequant, grouped_quant_max, split_v

__all__ = ["argmin", "broadcast_to", "div", "grouped_dequant", "grouped_quant_max", "split_v"]
