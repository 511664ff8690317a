"""CANN's operators for PyTorch, registered as ``torch.ops.cann``.

The public API is ``__all__``, the ops and ``torch_cann_ops.distributed``. The other submodules are
internal.
"""

from . import _startup  # noqa: F401 (must be the first to import torch)
from . import library as _library  # noqa: F401 (registers the ops)
from . import transforms as _transforms  # noqa: F401 (registers autograd and vmap rules)
from .formats import hifloat8
from .functional import (
    argmin,
    broadcast_to,
    div,
    grouped_dequant,
    grouped_quant_max,
    split_v,
    split_v_dynamic,
    split_v_dynamic_dim,
)
from .routing.auditing import Report, audit
from .routing.explaining import explain
from .routing.routes import Route
from .routing.settings import settings
from .routing.slow_paths import SlowPathError, SlowPathWarning
from .scaling import DelayedScaling, grouped_fake_quant, update_scales
from .transforms.decompositions import decomposition_table
from .transforms.rewrite import backend, fold_silu_div

__version__ = "0.1.0"

__all__ = [
    "DelayedScaling",
    "Report",
    "Route",
    "SlowPathError",
    "SlowPathWarning",
    "argmin",
    "audit",
    "backend",
    "broadcast_to",
    "decomposition_table",
    "div",
    "explain",
    "fold_silu_div",
    "grouped_dequant",
    "grouped_fake_quant",
    "grouped_quant_max",
    "hifloat8",
    "settings",
    "split_v",
    "split_v_dynamic",
    "split_v_dynamic_dim",
    "update_scales",
]
