from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..composite.products import block_scales, dequantized, multiply, scale_sums
from ..formats import INT8, MX_BLOCK
from ..meta.products import CODE_DTYPES, PACKED_SCALE_DTYPES
from ..meta.quant_matmul import Plan, check
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples import quant_matmul as samples
from ..samples.tolerance import Tolerance
from ._product_limits import (
    BYTES_ON_950,
    LONG_ROWS,
    format_limits,
    has_long_rows,
    transposed_differently,
)


def _limits(chip: Chip, **arguments: Any) -> dict[str, bool]:
    plan = check(**arguments)
    x1, x2, scale, tokens, bias = (
        arguments[name] for name in ("x1", "x2", "scale", "pertoken_scale", "bias")
    )
    bias_dtype = None if bias is None else bias.dtype
    limits = format_limits(chip, plan.x1.form) | {
        "takes at most 6 dims": max(x1.dim(), x2.dim()) > 6,
        "takes and gives no float64": torch.float64
        in (plan.dtype, scale.dtype, bias_dtype, getattr(tokens, "dtype", None)),
        "takes no pertoken_scale with an int64 scale": plan.is_packed and tokens is not None,
    }
    if plan.x1.block and plan.x2.block:
        sizes = (plan.x1.block[0], *plan.x2.block[::-1])
        taken = [(1, 1, MX_BLOCK)] if scale.itemsize == 1 else [(1, 128, 128), (128, 128, 128)]
        # One block along a dim may be of any size that covers it.
        is_one = [length == 1 for length in (tokens.shape[-2], scale.shape[-1], scale.shape[-2])]
        limits["takes only blocks of [1, 128, 128] and [128, 128, 128]"] = not any(
            all(one or a == b for one, a, b in zip(is_one, sizes, blocks, strict=True))
            for blocks in taken
        )
        limits["needs each scale transposed as its operand is"] = transposed_differently(
            x1, tokens
        ) or transposed_differently(x2, scale)
    if chip.architecture == "310P" or (chip.architecture == "910B" and tokens is None):
        limits[LONG_ROWS] = has_long_rows(x1, x2)
    if plan.x1.form == INT8:
        return limits | _int8_limits(chip, plan, scale.dtype, bias_dtype)
    is_mixed = plan.x1.form.bits != plan.x2.form.bits  # type: ignore[union-attr]
    return limits | {
        "takes a bfloat16 scale only with int8": scale.dtype == torch.bfloat16,
        "takes only a float32 bias with FP8, HiFloat8 and FP4": not is_mixed
        and bias_dtype not in (None, torch.float32),
    }


def _int8_limits(
    chip: Chip, plan: Plan, scale: torch.dtype, bias: torch.dtype | None
) -> dict[str, bool]:
    is_310p, result = chip.architecture == "310P", plan.dtype
    return {
        "gives only float16 and int8": is_310p and result not in (torch.float16, torch.int8),
        "gives no float32 from int8": result == torch.float32,
        "takes a bfloat16 scale only for a bfloat16 or int32 result": scale == torch.bfloat16
        and result not in (torch.bfloat16, torch.int32),
        "takes no int64 scale for this output_dtype": scale in PACKED_SCALE_DTYPES
        and (result == torch.int32 or (result == torch.bfloat16 and chip.architecture != "950")),
        "takes only an int32 bias in this mode": (plan.is_packed or is_310p)
        and bias not in (None, torch.int32),
        "takes a 16-bit bias only in the result's dtype": bias in (torch.float16, torch.bfloat16)
        and bias != result,
    }


@plain_op(
    schema="cann::quant_matmul(Tensor x1, Tensor x2, Tensor scale, *, Tensor? offset=None, "
    "Tensor? pertoken_scale=None, Tensor? bias=None, int? output_dtype=None, int? x1_dtype=None, "
    "int? x2_dtype=None, int? pertoken_scale_dtype=None, int? scale_dtype=None, "
    "int[]? group_sizes=None, Tensor? y_scale=None) -> Tensor",
    check=check,
    lacks={"y_scale": ()},
    torch_npu_op="npu_quant_matmul",
    cann_kernel=tables.ai_core_only(
        "aclnnQuantMatmulV5",
        "ops-nn/matmul/quant_batch_matmul_v4",
        on_310P_910B_950="int8",
        on_950=BYTES_ON_950,
    ),
    limits=_limits,
    dtypes=CODE_DTYPES,
    typical_call=samples.typical_call,
    samples=samples.samples,
    hard_cases=samples.hard_cases,
    tolerance=Tolerance(16, cancels=True),
)
def quant_matmul(
    x1: Tensor,
    x2: Tensor,
    scale: Tensor,
    *,
    offset: Tensor | None = None,
    pertoken_scale: Tensor | None = None,
    bias: Tensor | None = None,
    output_dtype: torch.dtype | int | None = None,
    x1_dtype: torch.dtype | int | None = None,
    x2_dtype: torch.dtype | int | None = None,
    pertoken_scale_dtype: torch.dtype | int | None = None,
    scale_dtype: torch.dtype | int | None = None,
    group_sizes: Sequence[int] | None = None,
    y_scale: Tensor | None = None,
) -> Tensor:
    """The product of two quantised tensors, times their scales: ``torch_npu.npu_quant_matmul``.

    int8 is added up exactly, in int32, and the other formats in float32.

    Args:
        x1: ``[..., M, K]`` in int8, E4M3FN, E5M2, HiFloat8 or FP4. Two FP4 codes share a byte,
            along the dim that is innermost in memory.
        x2: ``[..., K, N]``, in a format of the same kind; or FP4 beside E4M3FN.
        scale: that of ``x2``: ``[1]`` or ``[N]``, ``[K / 128, N / 128]`` for blocks, or
            ``[K / 64, N, 2]`` in E8M0 for MX, each rounded up. An int64 scale is packed, and keeps
            the top 19 bits of a float32. So does a float32 scale with no ``pertoken_scale``, which
            torch_npu packs, unless int8 gives bfloat16. An int32 result is not scaled.
        offset: ``[1]`` or ``[N]``, rounded and added to an int8 result.
        pertoken_scale: that of ``x1``: ``[1]`` or ``[M]``, ``[M, K / 128]`` for blocks, or
            ``[M, K / 64, 2]`` for MX.
        bias: ``[N]``. It is added after the scales; but before them if it is int32, or if the
            operands are floats and ``scale`` is packed.
        output_dtype: a float dtype. int8 operands may also give int32, or int8, the default.
        x1_dtype, x2_dtype, pertoken_scale_dtype, scale_dtype: what a tensor's bytes hold, where
            its dtype does not say.
        group_sizes: a block's size along M, N and K. A 0 is inferred from the scales' shapes.

    Raises:
        NotImplementedError: for int4, and FP4 packed into 32 bits.

    Example:
        >>> x1, x2 = torch.tensor([[1, 2]]).char(), torch.tensor([[3, 4], [5, 6]]).char()
        >>> quant_matmul(x1, x2, torch.tensor([0.5, 2.0]), output_dtype=torch.float16)
        tensor([[ 6.5000, 32.0000]], dtype=torch.float16)
    """
    plan = check(**locals())
    if plan.x1.block and pertoken_scale is not None:
        left = dequantized(x1, plan.x1, block_scales(pertoken_scale, -1))
        right = dequantized(x2, plan.x2, block_scales(scale, -2))
        return scale_sums(multiply(left, right), plan.dtype, bias).to(plan.dtype)
    sums = multiply(dequantized(x1, plan.x1), dequantized(x2, plan.x2))
    tokens = None if pertoken_scale is None else pertoken_scale[:, None]
    y = scale_sums(sums, plan.dtype, bias, scale, tokens, offset, is_packed=plan.is_packed)
    return y.to(plan.dtype)
