"""Predicts where each call of a PyTorch op runs on each Ascend chip. See docs/route-tables.md.

Importing it reads the tables, so the rest of the package imports it only at first use.
"""

from .routing import plain_route, route
from .rules import WHOLE_OPS

__all__ = ["WHOLE_OPS", "plain_route", "route"]
