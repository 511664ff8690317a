"""``attention.py`` for graphs that are lowered to ATen. It holds all the scores."""

import math

import torch
from torch import Tensor

from .attention import Scoring, with_sink


def forward(
    query: Tensor, key: Tensor, value: Tensor, sink: Tensor | None, true_max: bool, how: Scoring
) -> tuple[Tensor, Tensor, Tensor]:
    scores = _scores(query, key, how)
    shift = torch.constant_pad_nd(scores, [0, 1], torch.finfo(query.dtype).min).amax(3)
    weights = (scores - shift[..., None]).exp()
    total = weights.sum(3)
    out = weights @ _for_each_head(value, query) / total.clamp_min(1)[..., None]
    return with_sink(out, shift, total, sink)


def backward(
    grad: Tensor, query: Tensor, key: Tensor, value: Tensor, out: Tensor, lse: Tensor, how: Scoring
) -> tuple[Tensor, ...]:
    weights = (_scores(query, key, how) - lse[..., None]).exp()
    of_weights = grad @ _for_each_head(value, query).mT
    of_scores = weights * (of_weights - (grad * out).sum(3, keepdim=True)) * how.scale
    shared = (of_scores.mT @ query, weights.mT @ grad)
    of_key, of_value = (x.unflatten(1, (key.shape[1], -1)).sum(2) for x in shared)
    return of_scores @ _for_each_head(key, query), of_key, of_value


def _for_each_head(shared: Tensor, query: Tensor) -> Tensor:
    return shared.repeat_interleave(query.shape[1] // shared.shape[1], 1)


def _scores(query: Tensor, key: Tensor, how: Scoring) -> Tensor:
    if how.keep_prob < 1:
        raise NotImplementedError("Attention's dropout cannot be lowered to ATen")
    queries, keys = (torch.arange(x.shape[2], device=x.device) for x in (query, key))
    diagonal = keys - queries[:, None]
    hidden = (diagonal < how.lowest) | (diagonal > how.highest)
    if how.mask is not None:
        hidden = hidden | how.mask[:, :, : query.shape[2], : key.shape[2]]
    return (query @ _for_each_head(key, query).mT * how.scale).masked_fill(hidden, -math.inf)
