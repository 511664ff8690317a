"""What only the tests know of each op: an independent reference, its bad calls and more edges.

Every module here with a `RECORD`, or `RECORDS`, is found. The rest comes from the op's own record.
"""

import importlib
import pkgutil

from .base import BadCall, Call, Record


def _found():
    for each in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f".{each.name}", __name__)
        yield from [module.RECORD] if hasattr(module, "RECORD") else getattr(module, "RECORDS", ())


RECORDS = [*_found()]
BY_NAME = {record.name: record for record in RECORDS}
#: The ops with kernels of their own, which promise the same bits everywhere.
OPAQUE = [record for record in RECORDS if record.is_opaque]
TWINS = [record for record in RECORDS if not record.is_opaque]

__all__ = ["BY_NAME", "OPAQUE", "RECORDS", "TWINS", "BadCall", "Call", "Record"]
