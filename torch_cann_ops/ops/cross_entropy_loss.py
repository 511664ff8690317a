from collections.abc import Iterator

import torch
from torch import Tensor

from ..meta.common import FLOAT_DTYPES
from ..meta.cross_entropy_loss import OP, check
from ..meta.values import require_values
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples.calls import Call, Case
from ..samples.tensors import LARGE, layouts, random_values
from ..samples.tolerance import Tolerance
from ._floats import widened


def _limits(chip: Chip, target: Tensor, **_: object) -> dict[str, bool]:
    is_910b = chip.architecture == "910B"
    return {"takes target only in int64": is_910b and target.dtype != torch.int64}


def _samples() -> Iterator[Call]:
    target, weight = torch.tensor([3, 0, 10, 3, 7]), torch.rand(11) + 0.1
    padded = torch.tensor([3, -100, 10, -100, 7])
    for input in layouts((5, 11), torch.float32):
        yield Call(input, target)
    for dtype in FLOAT_DTYPES:
        yield Call(random_values((5, 11), dtype) * 3, padded, reduction="none")
    for reduction in ("mean", "sum", "none"):
        yield Call(torch.randn(5, 11), target, weight, reduction, 3)
        yield Call(torch.randn(5, 11), padded, weight, reduction, label_smoothing=0.25)
    yield Call(torch.randn(5, 11), padded, label_smoothing=0.1)
    yield Call(torch.randn(5, 11) + 200, target.int())


def _hard_cases() -> Iterator[Case]:
    for dtype in FLOAT_DTYPES:
        yield Case("large", Call(random_values(LARGE, dtype), torch.randint(LARGE[1], LARGE[:1])))


@plain_op(
    schema=(
        "cann::cross_entropy_loss(Tensor input, Tensor target, Tensor? weight=None, "
        'str reduction="mean", int ignore_index=-100, float label_smoothing=0., '
        "float lse_square_scale_for_zloss=0., bool return_zloss=False) "
        "-> (Tensor, Tensor, Tensor, Tensor)"
    ),
    check=check,
    torch_npu_op="npu_cross_entropy_loss",
    cann_kernel=tables.ai_core_only(
        "aclnnCrossEntropyLoss",
        "ops-nn/loss/cross_entropy_loss",
        on_910B_950="float16 bfloat16 float32",
    ),
    lacks={"lse_square_scale_for_zloss": (), "return_zloss": ()},
    limits=_limits,
    card_derivative=(0,),
    card_constants=("weight",),
    dtypes=FLOAT_DTYPES,
    typical_call=lambda input: Call(input, input.new_zeros(2, dtype=torch.int64)),
    samples=_samples,
    hard_cases=_hard_cases,
    tolerance=Tolerance(64, cancels=True),
)
def cross_entropy_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    lse_square_scale_for_zloss: float = 0.0,
    return_zloss: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """PyTorch's ``cross_entropy``, and its ``log_softmax``: ``torch_npu.npu_cross_entropy_loss``.

    It is computed in float32, or in float64 if ``input`` is, and rounded once.

    Args:
        input: float16, bfloat16, float32 or float64 logits, (tokens, classes).
        target: each token's class, or ``ignore_index``, in int64 or int32.
        weight: each class's weight, in float32.
        reduction: ``"mean"``, ``"sum"`` or ``"none"``.
        ignore_index: the target of a token that does not count.
        label_smoothing: the share of the target's probability that is spread over all classes.
        lse_square_scale_for_zloss: only 0, since CANN's kernel computes no z-loss.
        return_zloss: only false.

    Returns:
        The loss, of shape (1,) if it is reduced; the log-probabilities; and two empty tensors for
        the z-loss. All have the dtype of ``input``.

    Example:
        >>> cross_entropy_loss(torch.zeros(1, 2), torch.tensor([1]))[:2]
        (tensor([0.6931]), tensor([[-0.6931, -0.6931]]))
    """
    classes, counted = input.shape[1], target != ignore_index
    rule = "must be the number of a class, or ignore_index"
    require_values(OP, "target", target, ~counted | ((target >= 0) & (target < classes)), rule)
    log_prob = widened(input).log_softmax(1)
    chosen = torch.where(counted, target.long(), 0)
    weights = log_prob.new_ones(classes) if weight is None else weight.to(log_prob.dtype)
    shares = torch.where(counted, weights[chosen], 0)
    loss = -torch.where(counted, log_prob.gather(1, chosen[:, None])[:, 0], 0) * shares
    if label_smoothing:
        spread = torch.where(counted, -(log_prob * weights).mean(1), 0)
        loss = (1 - label_smoothing) * loss + label_smoothing * spread
    if reduction != "none":
        loss = loss.sum(0, keepdim=True) / (shares.sum() if reduction == "mean" else 1)
    return loss.to(input.dtype), log_prob.to(input.dtype), input.new_empty(0), input.new_empty(0)
