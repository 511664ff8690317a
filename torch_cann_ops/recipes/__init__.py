"""Trying a quantisation recipe on a tensor or a model, with scales that come from the data."""

from .linears import fake_quant_linears
from .round_trip import fake_quant

__all__ = ["fake_quant", "fake_quant_linears"]
