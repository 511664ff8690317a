"""The ops' schemas, and the kernels that each is bound to."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import composite, cpu, meta, npu
from ._torch_private import hide_from_dynamo, is_fake
from .routing import auditing

Kernel = Callable[..., Any]


class Op(NamedTuple):
    signature: str
    rule: Kernel
    composite: Kernel
    cpu: Kernel | None = None
    npu: Kernel | None = None
    #: Whether the NPU kernel reads no tensor's values, and writes results only by launching.
    replayable: bool = False
    tags: tuple[torch.Tag, ...] = ()


@hide_from_dynamo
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
        npu.argmin.kernel,
        replayable=True,
    ),
    "broadcast_to": Op(
        "(Tensor x, SymInt[] shape) -> Tensor",
        meta.broadcast_to.rule,
        composite.broadcast_to.kernel,
        cpu.broadcast_to.kernel,
        npu.broadcast_to.kernel,
        replayable=True,
    ),
    "split_v": Op(
        "(Tensor x, SymInt[] size_splits, int dim=0) -> Tensor[]",
        meta.split_v.rule,
        composite.split_v.kernel,
        cpu.split_v.kernel,
        npu.split_v.kernel,
        replayable=True,
    ),
    "split_v_dynamic": _dynamic_split("(Tensor x, Tensor size_splits, int dim=0) -> Tensor[]"),
    "split_v_dynamic_dim": _dynamic_split("(Tensor x, Tensor size_splits, Tensor dim) -> Tensor[]"),
    "div": Op(
        "(Tensor x, Tensor divisor, *, ScalarType? out_dtype=None) -> Tensor",
        meta.div.rule,
        composite.div.kernel,
        cpu.div.kernel,
        npu.div.kernel,
        replayable=True,
    ),
    "grouped_quant_max": Op(
        "(Tensor x, Tensor scale, Tensor group_list, str? round_mode=None, int dst_type=35, *, "
        "int group_list_type=0, bool padded=False) -> (Tensor y, Tensor amax)",
        meta.grouped_quant_max.rule,
        composite.grouped_quant_max.kernel,
        cpu.grouped_quant_max.kernel,
        npu.grouped_quant_max.kernel,
    ),
    "grouped_dequant": Op(
        "(Tensor y, Tensor scale, Tensor group_list, *, ScalarType? out_dtype=None, "
        "int group_list_type=0, bool padded=False) -> Tensor",
        meta.grouped_dequant.rule,
        composite.grouped_dequant.kernel,
        cpu.grouped_dequant.kernel,
        npu.grouped_dequant.kernel,
    ),
}

LIBRARY = torch.library.Library("cann", "DEF")


def _audited(name: str, kernel: Kernel) -> Kernel:
    """The kernel, which also reports each call that it serves to any open ``audit``."""
    audits = auditing.active

    def run(*args: Any, **kwargs: Any) -> Any:
        result = kernel(*args, **kwargs)
        if audits() and not is_fake(args[0]):
            on_npu = args[0].device.type == "npu"
            auditing.observe(name, args, kwargs, npu.current_chip().missing if on_npu else ())
        return result

    return hide_from_dynamo(run)


def _by_vendor(for_ascend: Kernel, for_others: Kernel) -> Kernel:
    """Other vendors' devices use the PrivateUse1 key too, and any may be set up after us."""

    def run(*args: Any, **kwargs: Any) -> Any:
        return (for_ascend if hasattr(torch, "npu") else for_others)(*args, **kwargs)

    return run


def _register(name: str, op: Op) -> None:
    LIBRARY.define(name + op.signature, tags=(torch.Tag.pt2_compliant_tag, *op.tags))
    torch.library.register_fake(f"cann::{name}", _audited(name, op.rule), lib=LIBRARY)
    # Jagged tensors would otherwise be refused with nothing but the op's name.
    LIBRARY.impl(name, op.rule, "CompositeImplicitAutogradNestedTensor")
    if op.cpu is None or op.npu is None:
        # It calls another op, which is the one that an audit sees.
        LIBRARY.impl(name, op.composite, "CompositeExplicitAutograd")
        LIBRARY.impl(name, hide_from_dynamo(npu.split_v.dynamic_kernel), "PrivateUse1")
        return
    LIBRARY.impl(name, _audited(name, op.composite), "CompositeExplicitAutograd")
    LIBRARY.impl(name, _audited(name, op.cpu), "CPU")
    on_device = _audited(name, _by_vendor(op.npu, op.composite))
    LIBRARY.impl(
        name, npu.replaying(name, on_device) if op.replayable else on_device, "PrivateUse1"
    )


for _entry in OPS.items():
    _register(*_entry)
