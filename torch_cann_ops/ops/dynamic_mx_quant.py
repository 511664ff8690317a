"""The MX quantisers, which only the 950 has."""

import torch
from torch import Tensor

from .. import formats
from ..composite import codes, quantizers
from ..formats import BY_TORCH_NPU_TYPE, MX_BLOCK, MX_PAIR
from ..meta import dynamic_mx_quant as meta
from ..meta.common import FLOAT_DTYPES
from ..meta.quantized import check_end_rows
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples import mx_quantizers as samples
from ..samples.calls import Call
from ..samples.tolerance import EXACT
from . import _quantizers

_SHARED = {
    "lacks": {"scale_alg": (1,), "dst_type_max": ()},
    "dtypes": FLOAT_DTYPES,
    "tolerance": EXACT,
}


def _limits(
    chip: Chip, input: Tensor, axis: int = -1, block_size: int = MX_BLOCK, **_: object
) -> dict[str, bool]:
    is_float32 = input.dtype == torch.float32
    return {
        "takes float32 only in blocks of 32": is_float32 and block_size != MX_BLOCK,
        "takes float32 only along an axis of 32 or more": is_float32
        and input.shape[axis] < MX_BLOCK,
        "takes at most 7 dims": input.dim() > 7,
    }


@plain_op(
    schema='cann::dynamic_mx_quant(Tensor input, *, int axis=-1, str round_mode="rint", '
    "int dst_type=296, int block_size=32, int? scale_alg=0, float dst_type_max=0., "
    "float max_low_bound=0.) -> (Tensor, Tensor)",
    check=meta.check,
    torch_npu_op="npu_dynamic_mx_quant",
    cann_kernel=tables.ai_core_only(
        "aclnnDynamicMxQuantV3", "ops-nn/quant/dynamic_mx_quant", on_950="float16 bfloat16 float32"
    ),
    limits=_limits,
    typical_call=Call,
    samples=samples.one_axis,
    hard_cases=samples.one_axis_hard_cases,
    **_SHARED,
)
def dynamic_mx_quant(
    input: Tensor,
    *,
    axis: int = -1,
    round_mode: str = "rint",
    dst_type: int | torch.dtype = formats.float4_e2m1fn_x2,
    block_size: int = 32,
    scale_alg: int | None = 0,
    dst_type_max: float = 0.0,
    max_low_bound: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Quantise with a power of two for each block: ``torch_npu.npu_dynamic_mx_quant``.

    The codes are those of ``input / scale``. A block of zeros has the least scale, ``2 ** -127``.
    One that holds NaN or infinity has the scale NaN and codes of 0. No gradient flows.

    A block with the least scale keeps its values, as CANN's manual says. Some of CANN's kernels
    appear to flush them to zero.

    Args:
        input: a float tensor.
        axis: the dim along which blocks run. The last block may be short.
        round_mode: ``"rint"``; for FP4 also ``"round"`` (ties away from zero) or ``"floor"``.
        dst_type: ``float4_e2m1fn_x2``, ``torch.float8_e4m3fn`` or ``torch.float8_e5m2``; or
            torch_npu's number for one, or for FP4 E1M2.
        block_size: a multiple of 32, up to 1024.
        scale_alg: with 0, a block's ``amax`` lands in the format's last binade, and may saturate.
            With 1, for FP8, the scale is the least with which it does not.
        dst_type_max: only 0.
        max_low_bound: with ``scale_alg=1``, a floor for each ``amax`` but 0.

    Returns:
        The codes. FP4 is uint8, with two neighbours of the last dim in each, the first in the low
        bits. And the scales, as uint8 codes of E8M0: ``2 ** (code - 127)``, or NaN for 255. Each
        two blocks along ``axis`` share a new last dim, and a 0 follows an odd count.

    Example:
        >>> y, scale = dynamic_mx_quant(torch.tensor([1.0, 12.0]), dst_type=torch.float8_e4m3fn)
        >>> y.float(), scale
        (tensor([ 32., 384.]), tensor([[122,   0]], dtype=torch.uint8))
    """
    return _quantizers.by_mx_block(
        input,
        BY_TORCH_NPU_TYPE[dst_type],
        axis,
        block_size,
        round_mode=round_mode,
        scale_alg=scale_alg or 0,
        least_amax=max_low_bound,
    )


@plain_op(
    schema='cann::dynamic_mx_quant_with_dual_axis(Tensor input, *, str round_mode="rint", '
    "int dst_type=296, int scale_alg=0, float? dst_type_max=0.) "
    "-> (Tensor, Tensor, Tensor, Tensor)",
    check=meta.check_dual_axis,
    torch_npu_op="npu_dynamic_mx_quant_with_dual_axis",
    cann_kernel=tables.ai_core_only(
        "aclnnDynamicMxQuantWithDualAxisV2",
        "ops-nn/quant/dynamic_mx_quant_with_dual_axis",
        on_950="float16 bfloat16",
    ),
    limits=_limits,
    typical_call=Call,
    samples=samples.dual_axis,
    **_SHARED,
)
def dynamic_mx_quant_with_dual_axis(
    input: Tensor,
    *,
    round_mode: str = "rint",
    dst_type: int | torch.dtype = formats.float4_e2m1fn_x2,
    scale_alg: int = 0,
    dst_type_max: float | None = 0.0,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """MX along each of the last two dims: ``torch_npu.npu_dynamic_mx_quant_with_dual_axis``.

    Returns:
        The codes and scales of :func:`dynamic_mx_quant` with ``axis=-1``, and then with -2.

    Example:
        >>> [[*y.shape] for y in dynamic_mx_quant_with_dual_axis(torch.ones(128, 192))]
        [[128, 96], [128, 3, 2], [128, 96], [2, 192, 2]]
    """
    form = BY_TORCH_NPU_TYPE[dst_type]
    by_row, by_column = (
        _quantizers.by_mx_block(input, form, axis, round_mode=round_mode, scale_alg=scale_alg)
        for axis in (-1, -2)
    )
    return *by_row, *by_column


def _grouped(
    unwritten: int,
    x: Tensor,
    group_index: Tensor,
    round_mode: str,
    dst_type: int | torch.dtype,
    scale_alg: int | None,
    **_: object,
) -> tuple[Tensor, Tensor]:
    """``unwritten`` is the code for the pairs of scales that belong to no group."""
    form, (rows, columns) = BY_TORCH_NPU_TYPE[dst_type], x.shape
    check_end_rows("grouped_dynamic_mx_quant", group_index, rows)
    pairs = rows // MX_PAIR + group_index.shape[0]
    block = quantizers.mx_block_of_rows(group_index, rows)

    x, index = x.detach(), block[:, None].expand(rows, columns)
    amax = x.new_zeros(2 * pairs, columns).scatter_reduce(0, index, x.abs(), "amax")
    scale = quantizers.mx_scales(amax.float(), form, scale_alg or 0)
    scaled = codes.decode(scale, formats.E8M0).reciprocal().index_select(0, block).mul_(x.float())
    scale = quantizers.pair_scales(scale, 0)
    if unwritten:
        is_unused = block.new_ones(pairs, dtype=torch.bool).index_fill(0, block // 2, False)
        scale = scale.masked_fill(is_unused[:, None, None], unwritten)
    return codes.pack(codes.encode(scaled, form, round_mode), form), scale


@plain_op(
    schema="cann::grouped_dynamic_mx_quant(Tensor x, Tensor group_index, *, "
    'str round_mode="rint", int dst_type=23, int blocksize=32, int? scale_alg=0, '
    "float? dst_type_max=0.) -> (Tensor, Tensor)",
    check=meta.check_grouped,
    torch_npu_op="npu_grouped_dynamic_mx_quant",
    cann_kernel=tables.ai_core_only(
        "aclnnGroupedDynamicMxQuantV2",
        "ops-nn/quant/grouped_dynamic_mx_quant",
        on_950="float16 bfloat16",
    ),
    limits=lambda chip, group_index, **_: {
        "takes group_index only as int32": group_index.dtype != torch.int32
    },
    on_card=lambda chip, **arguments: _grouped(quantizers.E8M0_NAN, **arguments),
    typical_call=lambda x: Call(x, x.new_full((1,), len(x), dtype=torch.int32)),
    samples=samples.grouped,
    **_SHARED,
)
def grouped_dynamic_mx_quant(
    x: Tensor,
    group_index: Tensor,
    *,
    round_mode: str = "rint",
    dst_type: int | torch.dtype = 23,
    blocksize: int = 32,
    scale_alg: int | None = 0,
    dst_type_max: float | None = 0.0,
) -> tuple[Tensor, Tensor]:
    """MX along the rows of each group: ``torch_npu.npu_grouped_dynamic_mx_quant``.

    Each group is quantised as :func:`dynamic_mx_quant` with ``axis=0`` would do it alone.

    Args:
        x: a float matrix of ``M`` rows and ``N`` columns.
        group_index: the cumulative end rows of ``G`` groups, which may be empty.
        round_mode: as in :func:`dynamic_mx_quant`.
        dst_type: likewise, but ``torch.float8_e5m2`` by default.
        blocksize: 32.
        scale_alg: as in :func:`dynamic_mx_quant`.
        dst_type_max: only 0.

    Returns:
        The codes; and scales of shape ``[M // 64 + G, N, 2]``. Those of group ``g``, whose first
        row is ``start``, begin at ``start // 64 + g``. A card leaves the gaps unwritten: they are
        0 here, and NaN (255) on the emulated card.

    Example:
        >>> x = torch.tensor([[1.0], [4.0], [2.0]])
        >>> grouped_dynamic_mx_quant(x, torch.tensor([2, 3]))[1].tolist()
        [[[114, 0]], [[113, 0]]]
    """
    return _grouped(0, x, group_index, round_mode, dst_type, scale_alg)
