from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..formats import hifloat8
from ..meta.moe import TOKEN_DTYPES
from ..meta.moe_re_routing import OP, check
from ..meta.values import require_values
from ..registry import TWINS, plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples.calls import Call, Case
from ..samples.tensors import LARGE, random_values
from ..samples.tolerance import EXACT
from ._moe import inverse


def _limits(
    chip: Chip,
    tokens: Tensor,
    per_token_scales: Tensor | None,
    expert_token_num_type: int,
    idx_type: int,
    tokens_dtype: int | None,
    **_: object,
) -> dict[str, bool]:
    is_910b = chip.architecture == "910B"
    is_mx = per_token_scales is not None and per_token_scales.itemsize == 1
    return {
        "takes only expert_token_num_type=1": expert_token_num_type != 1,
        "takes uint8 only with tokens_dtype": tokens.dtype == torch.uint8 and not tokens_dtype,
        "takes only idx_type=0": is_910b and idx_type != 0,
        "takes only float32 scales": is_910b and is_mx,
        "takes rows of at most 16384 elements": is_910b and tokens.shape[1] > 16384,
    }


def _on_card(chip: Chip, **arguments: Any) -> tuple[Tensor, ...]:
    tokens, scales, *others = TWINS["npu_moe_re_routing"].definition(**arguments)
    if arguments["per_token_scales"] is None:
        scales = torch.full_like(scales, torch.nan)
    return tokens, scales, *others


def _samples() -> Iterator[Call]:
    counts = torch.tensor([[2, 0, 1], [1, 0, 3]])
    yield Call(torch.randn(7, 8), counts, per_token_scales=torch.rand(7))
    yield Call(random_values((8, 7), torch.bfloat16).T, counts.T.int())
    yield Call(random_values((7, 8), torch.int8), counts, per_token_scales=torch.rand(7))
    yield Call(torch.randn(7, 8), counts, expert_token_num_type=0, idx_type=1)
    yield Call(random_values((7, 8), torch.uint8), counts, idx_type=1, tokens_dtype=hifloat8)
    yield Call(random_values((7, 8), torch.float8_e5m2), counts)
    codes = random_values((7, 64), torch.float8_e4m3fn)
    yield Call(codes, counts, per_token_scales=random_values((7, 1, 2), torch.float8_e8m0fnu))


def _hard_cases() -> Iterator[Case]:
    counts = torch.randint(64, (LARGE[0],)).bincount(minlength=64).view(4, 16)
    yield Case("large", Call(random_values(LARGE, torch.float16), counts))


@plain_op(
    schema="cann::moe_re_routing(Tensor tokens, Tensor expert_token_num_per_rank, *, "
    "Tensor? per_token_scales=None, int expert_token_num_type=1, int idx_type=0, "
    "int? tokens_dtype=None) -> (Tensor, Tensor, Tensor, Tensor)",
    check=check,
    torch_npu_op="npu_moe_re_routing",
    cann_kernel=tables.ai_core_only(
        "aclnnMoeReRouting",
        "ops-transformer/moe/moe_re_routing",
        on_910B_950="float16 bfloat16 int8",
        on_950="uint8 float8_e4m3fn float8_e5m2",
    ),
    limits=_limits,
    on_card=_on_card,
    dtypes=TOKEN_DTYPES,
    typical_call=lambda tokens: Call(
        tokens,
        tokens.new_ones(1, 2, dtype=torch.int64),
        tokens_dtype=hifloat8 if tokens.dtype == torch.uint8 else None,
    ),
    samples=_samples,
    hard_cases=_hard_cases,
    tolerance=EXACT,
)
def moe_re_routing(
    tokens: Tensor,
    expert_token_num_per_rank: Tensor,
    *,
    per_token_scales: Tensor | None = None,
    expert_token_num_type: int = 1,
    idx_type: int = 0,
    tokens_dtype: int | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Tokens that came rank by rank, put expert by expert: ``torch_npu.npu_moe_re_routing``.

    Args:
        tokens: [tokens, hidden], as an all-to-all leaves them: by rank, and then by expert.
        expert_token_num_per_rank: [ranks, experts] in int32 or int64, the counts of those runs.
        per_token_scales: float32 or E8M0 scales, which move with their tokens.
        expert_token_num_type: the last result holds counts (1), or their running sum (0).
        idx_type: the third result tells where each row came from (0), or where each went (1).
        tokens_dtype: torch_npu's number for HiFloat8 or FP4, if ``tokens`` holds those as uint8.

    Returns:
        The tokens; their scales; the index, in int32; and each expert's number of tokens. Without
        ``per_token_scales`` the scales are 0, and NaN on the emulated card.

    Example:
        >>> moe_re_routing(torch.ones(4, 8), torch.tensor([[1, 1], [2, 0]]))[2:]
        (tensor([0, 2, 3, 1], dtype=torch.int32), tensor([3, 1]))
    """
    counts, name = expert_token_num_per_rank, "expert_token_num_per_rank"
    require_values(OP, name, counts, counts >= 0, "must not be negative")
    rule = "must hold counts that add up to the number of tokens"
    require_values(OP, name, counts, counts.sum() == tokens.shape[0], rule)
    rows = torch.arange(tokens.shape[0], device=tokens.device)
    runs = torch.searchsorted(counts.flatten().cumsum(0), rows, right=True)
    source = (runs % counts.shape[1]).argsort(stable=True)

    if per_token_scales is None:
        scales = torch.zeros_like(rows, dtype=torch.float32)
    else:
        scales = per_token_scales.index_select(0, source)
    index, totals = inverse(source) if idx_type else source, counts.sum(0)
    totals = totals if expert_token_num_type else totals.cumsum(0)
    return tokens.index_select(0, source), scales, index.int(), totals.to(counts.dtype)
