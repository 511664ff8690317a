"""The route of an op's typical call, without making one."""

import dataclasses
import difflib
from typing import Any

import torch

from . import _torch_private as private
from . import predicting
from .meta.common import either
from .registry import OPS, TWINS, OpaqueOp, PlainOp
from .routing import chips
from .routing.routes import Route


def explain(op: "str | private.Op | private.Packet", dtype: torch.dtype, soc: str) -> Route:
    """Where an op runs for a dtype on an Ascend chip, and why. Needs no NPU.

    This is the plain case: ordinary sizes, operands of one dtype, default options and a complete
    CANN. :func:`audit` sees actual calls.

    Args:
        op: one of this library's ops, such as ``"argmin"``; another op with its prefix, such as
            ``"aten::cumsum"`` or ``"npu::npu_rms_norm"``; or an op or overload from ``torch.ops``.
        dtype: that of its first argument.
        soc: a chip's name, such as ``"910B"``.

    Example:
        >>> route = explain("split_v", torch.int32, "910B")
        >>> route.native, route.engine, route.entry_point
        ('ai_cpu', 'ai_core', 'aclnnSplitWithSize')
        >>> explain("aten::cumsum", torch.int64, "910B").engine
        'ai_cpu'
    """
    name = full_name(op, "explain")
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"explain: dtype is {dtype!r}, but must be a torch.dtype")
    if name in OPS and (taken := OPS[name].dtypes) is not None and dtype not in taken:
        raise ValueError(f"explain: dtype is {dtype}, but {name} takes {either(taken)}")
    return route_by_name(name, dtype, chips.named(soc))


def full_name(op: object, asker: str) -> str:
    """A bare name for an op of ours, and ``namespace::name[.overload]`` for any other."""
    if not isinstance(op, (str, private.Op, private.Packet)):
        raise TypeError(
            f"{asker}: op is {op!r}, but must be a name such as 'argmin' or 'aten::cumsum', or an "
            "op from torch.ops"
        )
    text = str(op).strip().removeprefix("torch.ops.")  # An op prints as `aten.add.Tensor`.
    if "::" not in text:
        text = text.replace(".", "::", 1) if "." in text else f"cann::{text}"
    namespace, _, name = text.partition("::")
    bare = name.partition(".")[0]
    if namespace == "cann" and bare in OPS:
        return bare
    # torch_npu need not be installed, so its names cannot be checked.
    if (namespace == "npu" and bare.isidentifier()) or (namespace != "cann" and _find(text)):
        return text
    raise ValueError(f"{asker}: op is {op!r}, but {_what_would_do(namespace, bare)}")


def route_by_name(name: str, dtype: torch.dtype, chip: chips.Chip) -> Route:
    """``name`` is as :func:`full_name` gives it."""
    if name in OPS:
        return typical_route(OPS[name], dtype, chip)
    if name.startswith("aten::"):
        from .routing import aten  # It reads the tables.

        return aten.plain_route(chip, _find(name), dtype)
    name = name.partition(".")[0]
    if twin := TWINS.get(name.removeprefix("npu::")):
        if twin.dtypes is not None and dtype not in twin.dtypes:
            return Route(name, dtype, "unsupported", "refused", None, "No chip takes this dtype.")
        return dataclasses.replace(typical_route(twin, dtype, chip), op=name)
    return predicting.unknown(name, dtype)


def typical_route(op: PlainOp | OpaqueOp, dtype: torch.dtype, chip: chips.Chip) -> Route:
    call = op.typical_call(torch.empty(2, 64, dtype=dtype, device="meta"))
    return op.route(chip, *call.args, **call.kwargs)


def _find(name: str) -> Any:
    """What ``torch.ops`` has under a full name, or None."""
    found: Any = torch.ops
    for part in name.replace("::", ".").split("."):
        found = getattr(found, part, None) if part.isidentifier() else None
    return found if isinstance(found, (private.Op, private.Packet)) else None


def _what_would_do(namespace: str, bare: str) -> str:
    if packet := _find(f"{namespace}::{bare}"):
        return f"the overloads of {namespace}::{bare} are {', '.join(packet.overloads())}"
    if namespace == "aten":
        close = difflib.get_close_matches(f"aten::{bare}", private.op_names(), 1, cutoff=0.85)
        return "PyTorch has no such op" + "".join(f". Did you mean {name!r}?" for name in close)
    problem = f"must be {either(sorted(OPS))}"
    if _find(f"aten::{bare}"):
        return f"{problem}. For PyTorch's op, write 'aten::{bare}'"
    if bare.startswith("npu_"):
        return f"{problem}. For torch_npu's op, write 'npu::{bare}'"
    return f"{problem}, or have a prefix, as 'aten::cumsum' does"
