from collections.abc import Iterator

import torch
from torch import Tensor

from ..meta.moe_token_permute import DTYPES, check
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples.calls import Call, Case
from ..samples.moe import choices
from ..samples.tensors import LARGE, random_values
from ..samples.tolerance import EXACT
from ._moe import inverse


def _limits(chip: Chip, indices: Tensor, **_: object) -> dict[str, bool]:
    return {
        "takes at most 512 experts a token": indices.dim() == 2 and indices.shape[1] > 512,
        "sorts fewer than 16,777,215 indices": indices.numel() >= 2**24 - 1,
    }


def _samples() -> Iterator[Call]:
    for dtype in DTYPES:
        yield Call(random_values((9, 8), dtype), choices(9, 4, 2))
    yield Call(torch.randn(8, 5).T, choices(5, 4, 3).long().T.contiguous().T)
    yield Call(torch.randn(5, 8), choices(5, 3, 1)[:, 0])
    for num_out_tokens in (7, -3, 99):
        yield Call(torch.randn(5, 8), choices(5, 4, 2), num_out_tokens)
    yield Call(torch.empty(0, 8), choices(0, 4, 2))


def _hard_cases() -> Iterator[Case]:
    yield Case("large", Call(random_values(LARGE, torch.bfloat16), choices(LARGE[0], 16, 4)))


@plain_op(
    schema="cann::moe_token_permute(Tensor tokens, Tensor indices, int? num_out_tokens=None, "
    "bool padded_mode=False) -> (Tensor, Tensor)",
    check=check,
    torch_npu_op="npu_moe_token_permute",
    cann_kernel=tables.ai_core_only(
        "aclnnMoeTokenPermute",
        "ops-transformer/moe/moe_token_permute",
        undocumented=("310P", "950"),
        on_910B="float16 bfloat16 float32 int8",
    ),
    lacks={"padded_mode": ()},
    limits=_limits,
    card_derivative=(0,),
    dtypes=DTYPES,
    typical_call=lambda tokens: Call(tokens, tokens.new_zeros(2, 1, dtype=torch.int32)),
    samples=_samples,
    hard_cases=_hard_cases,
    tolerance=EXACT,
)
def moe_token_permute(
    tokens: Tensor, indices: Tensor, num_out_tokens: int | None = None, padded_mode: bool = False
) -> tuple[Tensor, Tensor]:
    """A copy of each token for each of its experts, by expert: ``torch_npu.npu_moe_token_permute``.

    An expert's tokens keep their order.

    Args:
        tokens: [tokens, hidden], floating or int8.
        indices: each token's experts, [tokens, k] or [tokens], in int32 or int64.
        num_out_tokens: how many rows to keep, as the end of a slice. None and 0 keep all.
        padded_mode: must be False, as on a card.

    Returns:
        The rows; and for each element of ``indices``, in int32, the row that its copy went to,
        which :func:`moe_token_unpermute` takes.

    Example:
        >>> moe_token_permute(torch.tensor([[1.0], [2.0]]), torch.tensor([[2, 0], [0, 1]]))
        (tensor([[1.],
                [2.],
                [2.],
                [1.]]), tensor([3, 0, 1, 2], dtype=torch.int32))
    """
    k = indices.shape[1] if indices.dim() == 2 else 1
    pairs = indices.flatten().argsort(stable=True)
    return tokens.index_select(0, pairs[: num_out_tokens or None] // k), inverse(pairs).int()
