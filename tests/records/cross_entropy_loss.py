import math

import numpy as np
import torch
from expecttest import Expect

from .base import BadCall, Call
from .twin import Twin


def reference(input, target, weight=None, reduction="mean", ignore_index=-100, label_smoothing=0.0):
    x = input.double().numpy()
    log_prob = x - np.logaddexp.reduce(x, 1, keepdims=True)
    weight = np.ones(x.shape[1]) if weight is None else weight.double().numpy()
    losses, total_weight = np.zeros(len(x)), np.float64(0)
    for token, label in enumerate(target.tolist()):
        if label != ignore_index:
            wanted = np.full(x.shape[1], label_smoothing / x.shape[1])
            wanted[label] += 1 - label_smoothing
            losses[token] = -(wanted * weight) @ np.where(wanted, log_prob[token], 0)
            total_weight += weight[label]
    with np.errstate(invalid="ignore"):
        loss = {"none": losses, "sum": [losses.sum()], "mean": [losses.sum() / total_weight]}
    return [torch.from_numpy(np.array(y)) for y in (loss[reduction], log_prob, [], [])]


def edges():
    masked = torch.tensor([[-math.inf, 1.0, 2.0], [-math.inf, 0.0, -math.inf]])
    yield Call(masked, torch.tensor([2, -100]))
    for reduction in ("mean", "sum"):
        yield Call(torch.randn(2, 3), torch.tensor([-100, -100]), reduction=reduction)
        yield Call(torch.empty(0, 3), torch.empty(0, dtype=torch.int64), reduction=reduction)


X, TARGET = torch.ones(2, 8), torch.tensor([0, 7])


def bad_calls():
    yield BadCall(
        Call(X[None], TARGET),
        Expect(
            """cross_entropy_loss: input has shape [1, 2, 8], but must be (tokens, classes), with some classes"""
        ),
    )
    yield BadCall(
        Call(X, X),
        Expect(
            """cross_entropy_loss: target has dtype torch.float32, but must be torch.int64 or torch.int32"""
        ),
    )
    yield BadCall(
        Call(X, TARGET[:, None]),
        Expect(
            """cross_entropy_loss: target has shape [2, 1], but must have [2] for an input of shape [2, 8]"""
        ),
    )
    yield BadCall(
        Call(X.half(), TARGET, X[0].half()),
        Expect("""cross_entropy_loss: weight has dtype torch.float16, but must be torch.float32"""),
    )
    yield BadCall(
        Call(X, TARGET, X[:, 0]),
        Expect(
            """cross_entropy_loss: weight has shape [2], but must have [8] for an input of shape [2, 8]"""
        ),
    )
    yield BadCall(
        Call(X, TARGET, reduction="batchmean"),
        Expect(
            """cross_entropy_loss: reduction is 'batchmean', but must be 'mean', 'sum' or 'none'"""
        ),
    )
    yield BadCall(
        Call(X, TARGET, label_smoothing=1.5),
        Expect("""cross_entropy_loss: label_smoothing is 1.5, but must be in [0, 1]"""),
    )
    yield BadCall(
        Call(X, TARGET, lse_square_scale_for_zloss=0.5),
        Expect(
            """cross_entropy_loss: lse_square_scale_for_zloss is 0.5, but this twin implements only 0.0"""
        ),
        NotImplementedError,
    )
    yield BadCall(
        Call(X, TARGET, return_zloss=True),
        Expect("""cross_entropy_loss: return_zloss is True, but this twin implements only False"""),
        NotImplementedError,
    )


def bad_values():
    yield BadCall(
        Call(X, TARGET + 1),
        Expect(
            """cross_entropy_loss: target[1] is 8, but must be the number of a class, or ignore_index"""
        ),
    )
    yield BadCall(
        Call(X, TARGET - 1),
        Expect(
            """cross_entropy_loss: target[0] is -1, but must be the number of a class, or ignore_index"""
        ),
    )


RECORD = Twin(
    "cross_entropy_loss",
    reference,
    bad_calls,
    edges,
    make_bad_values=bad_values,
    # Its NPU kernel leaves the z-loss's results empty.
    wrong_in_torch_npu_meta=lambda _: (2, 3),
)
