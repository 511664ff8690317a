from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import composite, cpu, npu
from ..composite.codecs import absolute_bits
from ..composite.groups import as_matrix
from ..meta import grouped_quant_max as meta
from ..meta.common import known
from ..registry import OpaqueOp, define
from ..routing import tables
from ..samples import grouped_quant_max as samples
from ..transforms import autograd, shards, vmap
from . import _groups
from . import _traceable as traceable

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

cann = torch.ops.cann


def grouped_quant_max(
    x: Tensor,
    scale: Tensor,
    group_list: Tensor,
    round_mode: str | None = None,
    dst_type: int | torch.dtype = 35,
    *,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[Tensor, Tensor]:
    """Quantise groups of rows to 8 bits, and find each group's largest magnitude, in one pass.

    For the rows of group ``g``, ``y = cast(float32(x) * scale[g])`` and ``amax[g] = max(abs(x))``.
    The cast rounds once and saturates, infinity included; NaN becomes 0.

    Args:
        x: a float16, bfloat16 or float32 tensor with at least 2 dims. Rows are dim 0.
        scale: float32 ``[G]``, which multiplies.
        group_list: int64 or int32 ``[G]``, on the CPU or on the device of ``x``. Its values are
            checked on the CPU always, and on a device under ``settings(check_values=True)``.
        round_mode: ``"rint"`` for E4M3FN and E5M2; ``"round"`` (the default) or ``"hybrid"`` for
            HiFloat8.
        dst_type: ``torch.float8_e5m2`` (the default), ``torch.float8_e4m3fn`` or
            :data:`hifloat8`, or CANN's or torch_npu's number for one of them.
        group_list_type: 0 if ``group_list`` holds cumulative end rows, 1 if it holds row counts.
        padded: whether the groups may stop short of the last row. The rows left over are quantised
            with scale 0, and enter no ``amax``.

    Returns:
        ``y``, in the float8 dtype or, for HiFloat8, as uint8; and ``amax``, ``[G]`` in the dtype of
        ``x``, which is 0 for an empty group. Neither is differentiable.

    Example:
        >>> x = torch.tensor([[1.0, -3.0], [0.5, 300.0]])
        >>> scale, ends = torch.tensor([1.0, 2.0]), torch.tensor([1, 2])
        >>> y, amax = grouped_quant_max(x, scale, ends, dst_type=torch.float8_e4m3fn)
        >>> y.float().tolist(), amax.tolist()
        ([[1.0, -3.0], [1.0, 448.0]], [3.0, 300.0])
    """
    if isinstance(dst_type, torch.dtype):
        # The dispatcher would turn it into a number, and torch.uint5 to uint7 into CANN's 34 to 36.
        meta.check_format(meta.OP, dst_type, round_mode)
    results: tuple[Tensor, Tensor] = torch.ops.cann.grouped_quant_max.default(
        x, scale, group_list, round_mode, dst_type, group_list_type=group_list_type, padded=padded
    )
    return results


def _batched(
    info: Any,
    in_dims: vmap.InDims,
    x: Tensor,
    scale: Tensor,
    group_list: Tensor,
    round_mode: str | None = None,
    dst_type: int = 35,
    *,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[tuple[Tensor, Tensor], int]:
    operands = x, scale, group_list
    x, scale, group_list = map(vmap.example, operands, in_dims)
    meta.check(x, scale, group_list, round_mode, dst_type, group_list_type)
    merged = _groups.merge_batch(meta.OP, info, in_dims, operands, group_list_type, padded)
    y, amax = cann.grouped_quant_max.default(*merged, round_mode, dst_type)
    batch, slots = info.batch_size, scale.shape[0] + 1
    amax = amax[: batch * slots].view(batch, slots)[:, :-1].contiguous()
    return (y.view(batch, *x.shape), amax), 0


def _sharded(
    x: DTensor,
    scale: Tensor,
    group_list: Tensor,
    round_mode: str | None = None,
    dst_type: int = 35,
    *,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[DTensor, DTensor]:
    mesh = x.device_mesh
    meta.check(x, scale, group_list, round_mode, dst_type, group_list_type)
    placements, operands = _groups.local_operands(
        meta.OP, x, scale, group_list, group_list_type, padded
    )
    y, amax = cann.grouped_quant_max.default(*operands, round_mode, dst_type, padded=True)
    bits = absolute_bits(amax)
    partial = [
        shards.api().Partial("max") if placement.is_shard() else placement
        for placement in placements
    ]
    amax = (
        shards.wrap(bits, mesh, partial, scale.shape).full_tensor().view(torch.float32).to(x.dtype)
    )
    return shards.wrap(y, mesh, placements, x.shape), shards.api().DTensor.from_local(amax, mesh)


def _decomposed(
    x: Tensor,
    scale: Tensor,
    group_list: Tensor,
    round_mode: str | None = None,
    dst_type: int = 35,
    *,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[Tensor, Tensor]:
    form, round_mode = meta.check(x, scale, group_list, round_mode, dst_type, group_list_type)
    ends = traceable.group_ends(meta.OP, group_list, x.shape[0], group_list_type, padded)
    if known(x.numel() == 0):
        return x.new_empty(x.shape, dtype=form.dtype), x.new_zeros(scale.shape)
    codes, amax = composite.grouped_quant_max.quantize_block(
        as_matrix(x), scale, ends.to(x.device), 0, form, round_mode
    )
    return codes.contiguous().view(x.shape).view(form.dtype), amax.view(torch.float32).to(x.dtype)


define(
    OpaqueOp(
        schema="cann::grouped_quant_max(Tensor x, Tensor scale, Tensor group_list, "
        "str? round_mode=None, int dst_type=35, *, int group_list_type=0, bool padded=False) "
        "-> (Tensor y, Tensor amax)",
        meta=meta.rule,
        cpu=cpu.grouped_quant_max.kernel,
        npu=npu.grouped_quant_max.kernel,
        converter=npu.grouped_quant_max.converter,
        composite=composite.grouped_quant_max.kernel,
        decomposition=_decomposed,
        derivative=autograd.Constant,
        vmap=_batched,
        sharding=_sharded,
        index_args=("group_list",),
        route=npu.grouped_quant_max.route,
        cann_kernel=tables.GROUPED_QUANT_MAX,
        dtypes=meta.DTYPES,
        typical_call=_groups.typical_call,
        samples=samples.samples,
        hard_cases=samples.hard_cases,
        reference=samples.reference,
    )
)
