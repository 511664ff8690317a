from collections.abc import Iterator

import torch
from torch import Tensor

from ..meta.common import FLOAT_DTYPES
from ..meta.moe_gating_top_k_softmax import check
from ..registry import plain_op
from ..routing import tables
from ..samples.calls import Call, Case
from ..samples.moe import distinct_logits
from ..samples.tolerance import Tolerance
from ._floats import widened
from ._moe import top_k


def _samples() -> Iterator[Call]:
    for dtype in FLOAT_DTYPES:
        yield Call(distinct_logits(3, 8, dtype) * 8, None, 3)
    yield Call(torch.randn(8, 3).T + 100)  # whose exponentials overflow
    yield Call(torch.randn(2, 3, 4), torch.arange(6).view(2, 3) % 2 == 0, 4)
    yield Call(torch.empty(0, 8), k=2)


def _hard_cases() -> Iterator[Case]:
    yield Case("large", Call(distinct_logits(515, 128, torch.bfloat16), k=8))
    yield Case("ties", Call(torch.randint(3, (4, 64)).bfloat16(), k=32))


@plain_op(
    schema="cann::moe_gating_top_k_softmax(Tensor x, Tensor? finished=None, int k=1) "
    "-> (Tensor, Tensor, Tensor)",
    check=check,
    torch_npu_op="npu_moe_gating_top_k_softmax",
    cann_kernel=tables.ai_core_only(
        "aclnnMoeGatingTopKSoftmax",
        "ops-transformer/moe/moe_gating_top_k_softmax",
        undocumented=("310P", "950"),
        on_910B="float16 bfloat16 float32",
    ),
    limits=lambda chip, k, **_: {"takes a k of at most 1024": k > 1024},
    dtypes=FLOAT_DTYPES,
    typical_call=Call,
    samples=_samples,
    hard_cases=_hard_cases,
    tolerance=Tolerance(16),
)
def moe_gating_top_k_softmax(
    x: Tensor, finished: Tensor | None = None, k: int = 1
) -> tuple[Tensor, Tensor, Tensor]:
    """The k largest of each row's softmax: ``torch_npu.npu_moe_gating_top_k_softmax``.

    They are ranked in float32, the lower expert first among equals, and are not normalised again.

    Args:
        x: the router's logits, [tokens, experts] or [batch, tokens, experts].
        finished: a bool for each token. Where it is true, each index is the number of experts.
        k: how many experts a token gets.

    Returns:
        The weights, in the dtype of ``x``; the experts, in int32; and ``row_idx``, in int32, which
        numbers those column by column.

    Example:
        >>> moe_gating_top_k_softmax(torch.tensor([[1.0, 6.0, 3.0]]).log(), k=2)[:2]
        (tensor([[0.6000, 0.3000]]), tensor([[1, 2]], dtype=torch.int32))
    """
    scores = widened(x).softmax(-1)
    experts = top_k(scores, k)
    weights = scores.gather(-1, experts).to(x.dtype)
    if finished is not None:
        experts = experts.masked_fill(finished[..., None], x.shape[-1])
    row_idx = torch.arange(experts.numel(), dtype=torch.int32, device=x.device)
    return weights, experts.int(), row_idx.view(k, *x.shape[:-1]).movedim(0, -1)
