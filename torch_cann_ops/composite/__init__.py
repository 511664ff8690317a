"""The ops as ordinary tensor ops, for other devices, for chips without a kernel, and for export."""

from . import argmin, broadcast_to, div, grouped_dequant, grouped_quant_max, split_v

__all__ = ["argmin", "broadcast_to", "div", "grouped_dequant", "grouped_quant_max", "split_v"]
