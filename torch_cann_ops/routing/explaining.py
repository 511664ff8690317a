"""The route of an op's plain case, without a call."""

from collections.abc import Collection
from typing import Any

import torch

from .. import meta
from ..meta.common import FLOAT_DTYPES, either
from . import chips, routes
from .routes import Route

#: The dtypes that each op takes, or None for all.
DTYPES: dict[str, Collection[torch.dtype] | None] = {
    "argmin": meta.argmin.DTYPES,
    "broadcast_to": None,
    "split_v": None,
    "div": FLOAT_DTYPES,
    "grouped_quant_max": meta.grouped_quant_max.DTYPES,
    "grouped_dequant": meta.grouped_dequant.DTYPES,
}
_ALIASES = {"split_v_dynamic": "split_v", "split_v_dynamic_dim": "split_v"}


def explain(op: str, dtype: torch.dtype, soc: str) -> Route:
    """Where an op runs for a dtype on an Ascend chip, and why. Needs no NPU.

    This is the plain case: ordinary sizes, operands of one dtype, default options and a complete
    CANN. :func:`audit` sees actual calls.

    Args:
        op: an op's name, such as ``"argmin"``.
        dtype: that of its first argument.
        soc: a chip's name, such as ``"Ascend910B4"``.

    Example:
        >>> route = explain("split_v", torch.int32, "Ascend910B4")
        >>> route.native, route.engine, route.entry_point
        ('ai_cpu', 'ai_core', 'aclnnSplitWithSize')
    """
    name = _ALIASES.get(op, op)
    if name not in DTYPES:
        raise ValueError(f"explain: op is {op!r}, but must be {either([*DTYPES, *_ALIASES])}")
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"explain: dtype is {dtype!r}, but must be a torch.dtype")
    if (taken := DTYPES[name]) is not None and dtype not in taken:
        raise ValueError(f"explain: dtype is {dtype}, but {op} takes {either(taken)}")
    return plain_route(name, dtype, chips.named(soc))


def plain_route(op: str, dtype: torch.dtype, chip: chips.Chip) -> Route:
    x = torch.empty(2, 2, dtype=dtype, device="meta")
    second: dict[str, Any] = {"split_v": [1, 1], "div": x, "grouped_quant_max": x}
    return routes.BY_OP[op](chip, x, second.get(op))
