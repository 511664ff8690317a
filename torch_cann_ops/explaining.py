"""The route of an op's typical call, without making one."""

import torch

from .meta.common import either
from .registry import OPS, OpaqueOp, PlainOp
from .routing import chips
from .routing.routes import Route


def explain(op: str, dtype: torch.dtype, soc: str) -> Route:
    """Where an op runs for a dtype on an Ascend chip, and why. Needs no NPU.

    This is the plain case: ordinary sizes, operands of one dtype, default options and a complete
    CANN. :func:`audit` sees actual calls.

    Args:
        op: an op's name, such as ``"argmin"``.
        dtype: that of its first argument.
        soc: a chip's name, such as ``"910B"``.

    Example:
        >>> route = explain("split_v", torch.int32, "910B")
        >>> route.native, route.engine, route.entry_point
        ('ai_cpu', 'ai_core', 'aclnnSplitWithSize')
    """
    if op not in OPS:
        raise ValueError(f"explain: op is {op!r}, but must be {either(sorted(OPS))}")
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"explain: dtype is {dtype!r}, but must be a torch.dtype")
    if (taken := OPS[op].dtypes) is not None and dtype not in taken:
        raise ValueError(f"explain: dtype is {dtype}, but {op} takes {either(taken)}")
    return typical_route(OPS[op], dtype, chips.named(soc))


def typical_route(op: PlainOp | OpaqueOp, dtype: torch.dtype, chip: chips.Chip) -> Route:
    call = op.typical_call(torch.empty(2, 64, dtype=dtype, device="meta"))
    return op.route(chip, *call.args, **call.kwargs)
