"""The ``torch_npu`` of the emulated card. It is part of torch_cann_ops, and is not Huawei's.

``run`` and ``emulate`` put its folder first on the path. The metadata beside it then hides that of
an installed torch_npu, and has ``import torch`` load this one.
"""


def _autoload() -> None:
    """torch's entry point, which must exist before the imports below reach ``import torch``."""


__version__ = "2.13.0"

from . import _start  # isort: skip (must be first)
from . import (
    _C,
    _lacking,
    _packed_scales,
    _registration,
    contrib,
    distributed,
    npu,
    optim,
    profiler,
    utils,
    version,
)
from ._dtypes import *
from ._formats import Format, get_npu_format

_registration.register()
_lacking.explain_on_access()


def __getattr__(name: str) -> object:
    """Every op that is defined in ``torch.ops.npu`` is a function of this module too."""
    return _lacking.op_or_error(name)


def __dir__() -> list[str]:
    return sorted({*globals(), *filter(_lacking.is_op, _lacking.real_names()["torch_npu"])})
