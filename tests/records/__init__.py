"""One record for each op. The generic tests take everything that they know of an op from it."""

from . import argmin, broadcast_to, div, grouped_dequant, grouped_quant_max, split_v
from .base import BadCall, Call, Record

RECORDS = [
    argmin.RECORD,
    broadcast_to.RECORD,
    *split_v.RECORDS,
    div.RECORD,
    grouped_quant_max.RECORD,
    grouped_dequant.RECORD,
]
BY_NAME = {record.name: record for record in RECORDS}

__all__ = ["BY_NAME", "RECORDS", "BadCall", "Call", "Record"]
