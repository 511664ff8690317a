from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ..composite.products import multiply
from ..meta.common import FLOAT_DTYPES
from ..meta.transpose_batchmatmul import check, permutation
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples.calls import Call
from ..samples.tensors import random_values
from ..samples.tolerance import Tolerance


def _limits(chip: Chip, input: Tensor, weight: Tensor, **options: Any) -> dict[str, bool]:
    if chip.architecture == "950":
        return {}
    swaps_x1, swaps_x2 = (
        permutation(name, options[name]) != [0, 1, 2] for name in ("perm_x1", "perm_x2")
    )
    splits = (options["batch_split_factor"] or 1) > 1
    batch, depth, columns = weight.mT.shape if swaps_x2 else weight.shape
    return {
        "needs B and N below 65536": max(batch, columns) >= 65536,
        "needs K below 65536": not swaps_x1 and depth >= 65536,
        "needs B * K below 65536 to split the batch": swaps_x1
        and splits
        and batch * depth >= 65536,
        "permutes weight only with perm_x1=[1, 0, 2] and no split of the batch": swaps_x2
        and (splits or not swaps_x1),
    }


def _samples() -> Iterator[Call]:
    yield Call(torch.randn(4, 3, 16), torch.randn(4, 16, 32))
    for dtype in (torch.float16, torch.bfloat16):
        input, weight = random_values((3, 4, 32), dtype), random_values((4, 32, 16), dtype)
        yield Call(input, weight, perm_x1=[1, 0, 2], perm_x2=[0, 1, 2], perm_y=[1, 0, 2])
    yield Call(torch.randn(6, 3, 16), torch.randn(6, 16, 16), batch_split_factor=2)
    yield Call(torch.randn(2, 2, 16), torch.randn(2, 16, 16), perm_x1=[1, 0, 2], perm_x2=[0, 2, 1])
    yield Call(torch.randn(2, 0, 16), torch.randn(2, 16, 16).mT)


@plain_op(
    schema="cann::transpose_batchmatmul(Tensor input, Tensor weight, *, Tensor? bias=None, "
    "Tensor? scale=None, int[]? perm_x1=None, int[]? perm_x2=None, int[]? perm_y=None, "
    "int? batch_split_factor=1) -> Tensor",
    check=check,
    lacks={"bias": (), "scale": ()},
    torch_npu_op="npu_transpose_batchmatmul",
    cann_kernel=tables.ai_core_only(
        "aclnnTransposeBatchMatMul",
        "ops-nn/matmul/transpose_batch_mat_mul",
        on_910B_950="float16 bfloat16 float32",
    ),
    limits=_limits,
    dtypes=FLOAT_DTYPES,
    typical_call=lambda input: Call(input[None], input.new_empty(1, 64, 64)),
    samples=_samples,
    tolerance=Tolerance(16, cancels=True),
)
def transpose_batchmatmul(
    input: Tensor,
    weight: Tensor,
    *,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    perm_x1: Sequence[int] | None = None,
    perm_x2: Sequence[int] | None = None,
    perm_y: Sequence[int] | None = None,
    batch_split_factor: int | None = 1,
) -> Tensor:
    """A batch of products, with the rows first: ``torch_npu.npu_transpose_batchmatmul``.

    It is added up in float32, or in float64 if ``input`` is, and rounded once.

    Args:
        input: ``[B, M, K]``, or ``[M, B, K]`` with ``perm_x1=[1, 0, 2]``.
        weight: ``[B, K, N]``, or ``[B, N, K]`` with ``perm_x2=[0, 2, 1]``, in the same dtype.
        perm_y: only ``[1, 0, 2]``, the default.
        batch_split_factor: a divisor ``S`` of ``B``.

    Returns:
        ``[M, B, N]``; or ``[S, M, B * N / S]`` if ``S`` is above 1.

    Example:
        >>> transpose_batchmatmul(torch.ones(2, 3, 4), torch.ones(2, 4, 5)).shape
        torch.Size([3, 2, 5])
    """
    x = input.permute(permutation("perm_x1", perm_x1))
    y = multiply(x, weight.permute(permutation("perm_x2", perm_x2))).to(input.dtype)
    if (parts := batch_split_factor or 1) == 1:
        return y.transpose(0, 1)
    return y.view(parts, y.shape[0] // parts, *y.shape[1:]).transpose(1, 2).flatten(2)
