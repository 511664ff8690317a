from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import composite, cpu, npu
from ..composite import codecs
from ..composite.groups import as_matrix, group_of_rows, scale_of_rows
from ..meta import grouped_dequant as meta
from ..registry import OpaqueOp, define
from ..samples import grouped_dequant as samples
from ..transforms import autograd, shards, vmap
from . import _groups
from . import _traceable as traceable

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

cann = torch.ops.cann


def grouped_dequant(
    y: Tensor,
    scale: Tensor,
    group_list: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    group_list_type: int = 0,
    padded: bool = False,
) -> Tensor:
    """Undo :func:`grouped_quant_max`: ``float32(y) / scale[g]``, rounded once to ``out_dtype``.

    Pass the ``scale`` and the groups that made ``y``. Padding, and a group whose scale is 0,
    give 0. The result is not differentiable.

    Args:
        y: a float8_e4m3fn or float8_e5m2 tensor, or HiFloat8 as uint8, with at least 2 dims.
        out_dtype: float16, bfloat16, float32 (the default) or float64.

    Example:
        >>> y = torch.tensor([[1.0, -3.0], [1.0, 448.0]]).to(torch.float8_e4m3fn)
        >>> grouped_dequant(y, torch.tensor([1.0, 2.0]), torch.tensor([1, 2])).tolist()
        [[1.0, -3.0], [0.5, 224.0]]
    """
    values: Tensor = torch.ops.cann.grouped_dequant.default(
        y, scale, group_list, out_dtype=out_dtype, group_list_type=group_list_type, padded=padded
    )
    return values


def _batched(
    info: Any,
    in_dims: vmap.InDims,
    y: Tensor,
    scale: Tensor,
    group_list: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[Tensor, int]:
    operands = y, scale, group_list
    y, scale, group_list = map(vmap.example, operands, in_dims)
    meta.check(y, scale, group_list, out_dtype, group_list_type)
    merged = _groups.merge_batch(meta.OP, info, in_dims, operands, group_list_type, padded)
    values = cann.grouped_dequant.default(*merged, out_dtype=out_dtype)
    return values.view(info.batch_size, *y.shape), 0


def _sharded(
    y: DTensor,
    scale: Tensor,
    group_list: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    group_list_type: int = 0,
    padded: bool = False,
) -> DTensor:
    meta.check(y, scale, group_list, out_dtype, group_list_type)
    placements, operands = _groups.local_operands(
        meta.OP, y, scale, group_list, group_list_type, padded
    )
    values = cann.grouped_dequant.default(*operands, out_dtype=out_dtype, padded=True)
    return shards.wrap(values, y.device_mesh, placements, y.shape)


def _decomposed(
    y: Tensor,
    scale: Tensor,
    group_list: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    group_list_type: int = 0,
    padded: bool = False,
) -> Tensor:
    form, dtype = meta.check(y, scale, group_list, out_dtype, group_list_type)
    ends = traceable.group_ends(meta.OP, group_list, y.shape[0], group_list_type, padded)
    codes = as_matrix(y.view(torch.uint8))
    decoded = codecs.decoding_table(form, y.device).index_select(0, codes.int().reshape(-1))
    # The composite form divides the whole table, whose NaN would reach the gradient of scale.
    divisor = scale_of_rows(scale, group_of_rows(ends.to(y.device), 0, y.shape[0]))
    dropped = divisor == 0
    values = (decoded.view(codes.shape) / divisor.masked_fill(dropped, 1)).masked_fill(dropped, 0)
    return values.to(dtype).contiguous().view(y.shape)


define(
    OpaqueOp(
        schema="cann::grouped_dequant(Tensor y, Tensor scale, Tensor group_list, *, "
        "ScalarType? out_dtype=None, int group_list_type=0, bool padded=False) -> Tensor",
        meta=meta.rule,
        cpu=cpu.grouped_dequant.kernel,
        npu=npu.grouped_dequant.kernel,
        composite=composite.grouped_dequant.kernel,
        decomposition=_decomposed,
        # A float8 gradient would underflow, and that of `scale` would leave out that of `y`.
        derivative=autograd.refusal(
            meta.OP,
            operands=2,
            advice="Detach y and scale, or use grouped_fake_quant for a straight-through gradient",
        ),
        vmap=_batched,
        sharding=_sharded,
        index_args=("group_list",),
        route=npu.grouped_dequant.route,
        dtypes=meta.DTYPES,
        typical_call=_groups.typical_call,
        samples=samples.samples,
        hard_cases=samples.hard_cases,
        reference=samples.reference,
    )
)
