from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..meta.common import FLOAT_DTYPES
from ..meta.moe_gating_top_k import OP, check
from ..meta.values import require_values
from ..registry import TWINS, plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples.calls import Call, Case
from ..samples.moe import choices, distinct_logits
from ..samples.tensors import random_values
from ..samples.tolerance import Tolerance
from ._floats import widened
from ._moe import top_k

_SIGMOID = 1


def _limits(chip: Chip, x: Tensor, group_count: int, **_: object) -> dict[str, bool]:
    padded = -(-x.shape[1] // group_count // 32) * 32 * group_count
    return {
        "takes at most 2048 experts": x.shape[1] > 2048,
        "takes at most 2048 experts, with each group padded to a multiple of 32": (
            chip.architecture == "910B" and padded > 2048
        ),
    }


def _on_card(chip: Chip, **arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    weights, experts, scores = TWINS["npu_moe_gating_top_k"].definition(**arguments)
    if arguments["out_flag"]:
        return weights, experts, scores
    # The scores are not written, and torch_npu's derivative reads them. So the gradient is NaN,
    # which it gets from the branch that is never taken.
    weights = weights.where(torch.ones_like(experts, dtype=torch.bool), weights * torch.nan)
    return weights, experts, torch.full_like(scores, torch.nan)


def _samples() -> Iterator[Call]:
    grouped = {"group_count": 4, "k_group": 2}
    for dtype in FLOAT_DTYPES:
        x, bias = random_values((3, 16), dtype), random_values((16,), dtype) - 1
        options = {"norm_type": 1, "routed_scaling_factor": 2.5, "out_flag": dtype.itemsize > 2}
        yield Call(x, 3, bias=bias, group_select_mode=1, **grouped, **options)
    yield Call(torch.randn(16, 3).T, 5, **grouped)
    yield Call(torch.randn(3, 8), 2, bias=torch.randn(8) / 8, routed_scaling_factor=6.0)
    yield Call(torch.randn(3, 8), 2, norm_type=1, eps=0.5)
    table = choices(5, 8, 2)
    yield Call(torch.randn(3, 8), 2, input_ids=torch.tensor([4, 0, 4]), tid2eid=table, norm_type=1)


def _hard_cases() -> Iterator[Case]:
    options = {"group_count": 8, "k_group": 4, "norm_type": 1}
    yield Case("large", Call(distinct_logits(515, 256, torch.float32), 8, **options))
    yield Case("ties", Call(torch.randint(3, (4, 256)).bfloat16(), 8, **options))


def _within_best_groups(scores: Tensor, count: int, kept: int, by_best_two: bool) -> Tensor:
    groups: Tensor = scores.unflatten(1, (count, -1))
    merit = groups.topk(2).values.sum(-1) if by_best_two else groups.amax(-1)
    left_out = torch.full_like(merit, -torch.inf).scatter(1, top_k(merit, kept), 0)
    return (groups + left_out[..., None]).flatten(1)


@plain_op(
    schema="cann::moe_gating_top_k(Tensor x, int k, *, Tensor? bias=None, Tensor? input_ids=None, "
    "Tensor? tid2eid=None, int k_group=1, int group_count=1, int group_select_mode=0, "
    "int renorm=0, int norm_type=0, bool out_flag=False, float routed_scaling_factor=1., "
    "float eps=1e-20) -> (Tensor, Tensor, Tensor)",
    check=check,
    torch_npu_op="npu_moe_gating_top_k",
    cann_kernel=tables.ai_core_only(
        "aclnnMoeGatingTopK",
        "ops-transformer/moe/moe_gating_top_k",
        undocumented=("310P",),
        on_910B_950="float16 bfloat16 float32",
    ),
    lacks={"renorm": (), "norm_type": (_SIGMOID,)},
    limits=_limits,
    on_card=_on_card,
    card_derivative=(0,),
    card_constants=("bias",),
    dtypes=FLOAT_DTYPES,
    typical_call=lambda x: Call(x, 2),
    samples=_samples,
    hard_cases=_hard_cases,
    tolerance=Tolerance(16),
)
def moe_gating_top_k(
    x: Tensor,
    k: int,
    *,
    bias: Tensor | None = None,
    input_ids: Tensor | None = None,
    tid2eid: Tensor | None = None,
    k_group: int = 1,
    group_count: int = 1,
    group_select_mode: int = 0,
    renorm: int = 0,
    norm_type: int = 0,
    out_flag: bool = False,
    routed_scaling_factor: float = 1.0,
    eps: float = 1e-20,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each token's k best experts, from its best groups: ``torch_npu.npu_moe_gating_top_k``.

    They are ranked in float32, the lower one first among equals.

    Args:
        x: the router's logits, [tokens, experts].
        k: how many experts a token gets.
        bias: [experts], in the dtype of ``x``. It is added to the scores to rank them, and is no
            part of the weights. On an NPU it must not require grad.
        input_ids: [tokens]. With it, a token's experts are ``tid2eid[input_ids]``, unranked.
        tid2eid: [vocabulary, k].
        k_group: how many groups a token may choose from.
        group_count: how many equal groups of neighbours the experts form.
        group_select_mode: a group is ranked by its best score (0), or by its best two's sum (1).
        renorm: must be 0.
        norm_type: the scores are the softmax (0) or the sigmoid (1) of ``x``. Only sigmoids are
            divided by the sum of the k chosen.
        out_flag: whether a card writes the third result. torch_npu's derivative reads it, so on
            the emulated card the gradient is NaN without it.
        routed_scaling_factor: multiplies the weights.
        eps: added to the sum of the sigmoids.

    Returns:
        The weights, [tokens, k] in the dtype of ``x``; the experts, in int32; and all the scores,
        unrounded.

    Example:
        >>> moe_gating_top_k(torch.zeros(1, 4), 2, bias=torch.arange(4.0), norm_type=1)[:2]
        (tensor([[0.5000, 0.5000]]), tensor([[3, 2]], dtype=torch.int32))
    """
    scores = widened(x).sigmoid() if norm_type == _SIGMOID else widened(x).softmax(-1)
    if input_ids is not None and tid2eid is not None:
        valid = (input_ids >= 0) & (input_ids < tid2eid.shape[0])
        require_values(OP, "input_ids", input_ids, valid, "must index a row of tid2eid")
        experts = tid2eid.index_select(0, input_ids).long()
        valid = (experts >= 0) & (experts < x.shape[1])
        require_values(OP, "tid2eid[input_ids]", experts, valid, "must index a column of x")
    else:
        ranked = (scores if bias is None else scores + bias).detach()
        if k_group < group_count:
            ranked = _within_best_groups(ranked, group_count, k_group, group_select_mode == 1)
        experts = top_k(ranked, k)
    weights = scores.gather(1, experts)
    if norm_type == _SIGMOID:
        weights = weights / (weights.sum(1, keepdim=True) + eps)
    # A copy, so that changing the result does not change what the backward pass needs.
    scores = scores.clone() if scores.requires_grad else scores
    return (weights * routed_scaling_factor).to(x.dtype), experts.int(), scores
