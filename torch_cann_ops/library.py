"""The ops' schemas, and the kernels that each is bound to."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import composite, cpu, meta

Kernel = Callable[..., Any]


class Op(NamedTuple):
    signature: str
    rule: Kernel
    composite: Kernel
    cpu: Kernel | None = None
    tags: tuple[torch.Tag, ...] = ()


def _split_with_values_read(x: Tensor, size_splits: Tensor, dim: int | Tensor = 0) -> Any:
    return torch.ops.cann.split_v.default(x, *meta.split_v.read(x, size_splits, dim))


def _dynamic_split(signature: str) -> Op:
    """Once its sizes are read, a dynamic split is ``split_v`` on every device."""
    tags = (torch.Tag.dynamic_output_shape,)
    return Op(signature, meta.split_v.dynamic_rule, _split_with_values_read, tags=tags)


OPS = {
    "argmin": Op(
        "(Tensor x, int? dim=None, bool keepdim=False, *, ScalarType? out_dtype=None) -> Tensor",
        meta.argmin.rule,
        composite.argmin.kernel,
        cpu.argmin.kernel,
    ),
    "broadcast_to": Op(
        "(Tensor x, SymInt[] shape) -> Tensor",
        meta.broadcast_to.rule,
        composite.broadcast_to.kernel,
        cpu.broadcast_to.kernel,
    ),
    "split_v": Op(
        "(Tensor x, SymInt[] size_splits, int dim=0) -> Tensor[]",
        meta.split_v.rule,
        composite.split_v.kernel,
        cpu.split_v.kernel,
    ),
    "split_v_dynamic": _dynamic_split("(Tensor x, Tensor size_splits, int dim=0) -> Tensor[]"),
    "split_v_dynamic_dim": _dynamic_split("(Tensor x, Tensor size_splits, Tensor dim) -> Tensor[]"),
    "div": Op(
        "(Tensor x, Tensor divisor, *, ScalarType? out_dtype=None) -> Tensor",
        meta.div.rule,
        composite.div.kernel,
        cpu.div.kernel,
    ),
    "grouped_quant_max": Op(
        "(Tensor x, Tensor scale, Tensor group_list, str? round_mode=None, int dst_type=35, *, "
        "int group_list_type=0, bool padded=False) -> (Tensor y, Tensor amax)",
        meta.grouped_quant_max.rule,
        composite.grouped_quant_max.kernel,
        cpu.grouped_quant_max.kernel,
    ),
    "grouped_dequant": Op(
        "(Tensor y, Tensor scale, Tensor group_list, *, ScalarType? out_dtype=None, "
        "int group_list_type=0, bool padded=False) -> Tensor",
        meta.grouped_dequant.rule,
        composite.grouped_dequant.kernel,
        cpu.grouped_dequant.kernel,
    ),
}

LIBRARY = torch.library.Library("cann", "DEF")


def _register(name: str, op: Op) -> None:
    LIBRARY.define(name + op.signature, tags=(torch.Tag.pt2_compliant_tag, *op.tags))
    torch.library.register_fake(f"cann::{name}", op.rule, lib=LIBRARY)
    LIBRARY.impl(name, op.composite, "CompositeExplicitAutograd")
    if op.cpu:
        LIBRARY.impl(name, op.cpu, "CPU")


for _entry in OPS.items():
    _register(*_entry)
