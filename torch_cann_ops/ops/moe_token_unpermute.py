from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ..meta.common import FLOAT_DTYPES, known
from ..meta.moe_token_unpermute import OP, check
from ..meta.values import require_values
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples.calls import Call, Case
from ..samples.moe import places
from ..samples.tensors import LARGE, random_values
from ..samples.tolerance import Tolerance
from ._moe import rows_or_zeros, weighted_sum


def _limits(chip: Chip, probs: Tensor | None, **_: object) -> dict[str, bool]:
    dtype = None if probs is None else probs.dtype
    return {
        "takes no float64 probs": dtype == torch.float64,
        "takes no bfloat16 probs": dtype == torch.bfloat16 and chip.architecture == "310P",
    }


def _samples() -> Iterator[Call]:
    for dtype in FLOAT_DTYPES:
        yield Call(random_values((12, 8), dtype), places(12), random_values((4, 3), dtype))
    yield Call(random_values((6, 8), torch.bfloat16), places(6), torch.rand(3, 2))
    yield Call(torch.randn(8, 6).T, places(12)[::2] // 2, torch.rand(2, 3).T, False, [3, 8])
    yield Call(torch.randn(6, 8), places(6))
    yield Call(torch.randn(4, 8), places(6), torch.rand(3, 2))  # after num_out_tokens=4
    yield Call(torch.empty(0, 8), places(0), torch.empty(0, 2))


def _hard_cases() -> Iterator[Case]:
    rows = random_values(LARGE, torch.bfloat16)
    yield Case("large", Call(rows, places(LARGE[0]), torch.rand(LARGE[0] // 5, 5).bfloat16()))
    rows, probs = torch.tensor([[1.0], [torch.nan]]).repeat(1, 8), torch.tensor([[2.0, 0.0]])
    yield Case("NaN with a weight of 0", Call(rows, torch.tensor([0, 1]).int(), probs))


@plain_op(
    schema="cann::moe_token_unpermute(Tensor permuted_tokens, Tensor sorted_indices, "
    "Tensor? probs=None, bool padded_mode=False, int[]? restore_shape=None) -> Tensor",
    check=check,
    torch_npu_op="npu_moe_token_unpermute",
    cann_kernel=tables.ai_core_only(
        "aclnnMoeTokenUnpermute",
        "ops-transformer/moe/moe_token_unpermute",
        on_310P_910B_950="float16 float32",
        on_910B_950="bfloat16",
    ),
    lacks={"padded_mode": ()},
    limits=_limits,
    card_derivative=(0,),
    dtypes=FLOAT_DTYPES,
    typical_call=lambda rows: Call(rows, rows.new_zeros(2, dtype=torch.int32)),
    samples=_samples,
    hard_cases=_hard_cases,
    tolerance=Tolerance(4, cancels=True),
)
def moe_token_unpermute(
    permuted_tokens: Tensor,
    sorted_indices: Tensor,
    probs: Tensor | None = None,
    padded_mode: bool = False,
    restore_shape: Sequence[int] | None = None,
) -> Tensor:
    """The weighted sum of each token's k rows: ``torch_npu.npu_moe_token_unpermute``.

    It is computed in float32, or in float64 if the rows are, and rounded once. As on a card, a row
    whose weight is 0 is not read: it may hold NaN, and its index may be -1.

    Args:
        permuted_tokens: [rows, hidden], floating.
        sorted_indices: [tokens * k] in int32, from :func:`moe_token_permute`. A row that its
            ``num_out_tokens`` left out adds nothing.
        probs: the weights, [tokens, k], in any floating dtype. Without them k is 1, so the rows
            are put back in order and not summed.
        padded_mode: must be False, as on a card.
        restore_shape: has no effect without ``padded_mode``, as on a card.

    Example:
        >>> rows, index = torch.tensor([[1.0], [10.0]]), torch.tensor([1, 0], dtype=torch.int32)
        >>> moe_token_unpermute(rows, index, torch.tensor([[0.5, 2.0]]))
        tensor([[7.]])
    """
    count = permuted_tokens.shape[0]
    index = sorted_indices[:, None] if probs is None else sorted_indices.reshape(probs.shape)
    valid = (index >= 0) & (index < torch.sym_max(count, index.numel()))
    if probs is not None:
        valid = valid | ((index == -1) & (probs == 0))
    rule = "must be the index of a row, or -1 where probs is 0"
    require_values(OP, "sorted_indices", sorted_indices, valid.flatten(), rule)

    rows, absent = permuted_tokens, (index < 0) | (index >= count)
    if probs is None:
        if known(count >= index.numel()):
            return rows.index_select(0, sorted_indices)
        return rows_or_zeros(rows, index, absent)[:, 0]
    # A finite row is read even so, since it is the gradient of its weight.
    finite = rows_or_zeros(rows.detach().sum(1), index, absent).isfinite()
    terms = rows_or_zeros(rows, index, absent | ((probs == 0) & ~finite))
    return weighted_sum(terms, probs).to(rows.dtype)
