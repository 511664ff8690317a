"""Attention over one batch of equally long sequences, without ever holding all its scores.

Operands are float32 or float64, and (batch, heads, tokens, size). Each head of the keys serves a
group of consecutive heads of the queries. PyTorch's CPU kernel does what it can, and the rest is
done a tile of scores at a time.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from .._torch_private import cpu_attention, cpu_attention_backward

_TILE_SCORES = 2**21
_TILE_ROWS = 128


class Scoring(NamedTuple):
    """How queries and keys become weights.

    Attributes:
        mask: true where a key is hidden. Its batch and its heads may each be 1.
        lowest, highest: the diagonals, ``key's index - query's index``, between which keys show.
        seed: decides which weights dropout keeps.
    """

    mask: Tensor | None
    lowest: int
    highest: int
    scale: float
    keep_prob: float = 1.0
    seed: int = 0


def forward(
    query: Tensor, key: Tensor, value: Tensor, sink: Tensor | None, true_max: bool, how: Scoring
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, and for each query a ``shift`` and the sum of ``exp(score - shift)``.

    With ``true_max`` the shift is the largest score, which PyTorch's kernel does not give. A query
    that sees no key has a result and a sum of 0.
    """
    by_kernel = not true_max and _kernel_takes(query, key, value, how)
    out, shift, total = (_forward_by_kernel if by_kernel else _forward_by_tiles)(
        query, key, value, how
    )
    rows = query.shape[:3]
    out = out.reshape(*rows, value.shape[3])
    return with_sink(out, shift.reshape(rows), total.reshape(rows), sink)


def with_sink(
    out: Tensor, shift: Tensor, total: Tensor, sink: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The results once each head has one more logit, whose value is 0."""
    if sink is not None:
        largest = torch.maximum(shift, sink[:, None])
        of_keys = total * (shift - largest).exp()
        shift, total = largest, of_keys + (sink[:, None] - largest).exp()
        out = out * (of_keys / total.clamp_min(1))[..., None]
    return out.contiguous(), shift.contiguous(), total.contiguous()


def backward(
    grad: Tensor, query: Tensor, key: Tensor, value: Tensor, out: Tensor, lse: Tensor, how: Scoring
) -> tuple[Tensor, ...]:
    """The gradients of query, key and value. ``out`` and ``lse`` may cover more keys than these."""
    method = _backward_by_kernel if _kernel_takes(query, key, value, how) else _backward_by_tiles
    grad, grouped, out, lse = (_by_group(x, key) for x in (grad, query, out, lse))
    pairs = zip(method(grad, grouped, out, lse, key, value, how), (query, key, value), strict=True)
    return tuple(found.reshape(x.shape).contiguous() for found, x in pairs)


def _by_group(x: Tensor, key: Tensor) -> Tensor:
    """(batch, heads, ...) as (batch * the keys' heads, group, ...)."""
    return torch.unflatten(x, 1, (key.shape[1], x.shape[1] // key.shape[1])).flatten(0, 1)


def _kernel_takes(query: Tensor, key: Tensor, value: Tensor, how: Scoring) -> bool:
    return (
        query.is_cpu
        and how.mask is None
        and how.keep_prob == 1
        and how.lowest <= 1 - query.shape[2]
        and (how.highest == 0 or how.highest >= key.shape[2] - 1)
        and query.shape[3] == value.shape[3]
        and min(query.numel(), key.numel()) > 0
    )


def _with_dense_rows(*tensors: Tensor) -> list[Tensor]:
    """The kernel assumes this, and does not check."""
    return [x if x.stride(-1) == 1 else x.contiguous() for x in tensors]


def _for_each_member(query: Tensor, *shared: Tensor) -> list[Tensor]:
    """Keys or values for a query that is by group. Older kernels take no grouped heads."""
    return [x.flatten(0, 1)[:, None].expand(-1, query.shape[1], -1, -1) for x in shared]


def _forward_by_kernel(
    query: Tensor, key: Tensor, value: Tensor, how: Scoring
) -> tuple[Tensor, Tensor, Tensor]:
    query, key, value = _with_dense_rows(query, key, value)
    if is_causal := how.highest == 0:
        query = _by_group(query, key)
        key, value = _for_each_member(query, key, value)
    else:  # As more rows of one head, a group reads its keys once.
        query = query.reshape(*key.shape[:2], -1, query.shape[3])
    out, lse = cpu_attention(query, key, value, 0.0, is_causal, scale=how.scale)
    return out, lse, torch.ones_like(lse)


def _backward_by_kernel(
    grad: Tensor, query: Tensor, out: Tensor, lse: Tensor, key: Tensor, value: Tensor, how: Scoring
) -> tuple[Tensor, Tensor, Tensor]:
    grad, query, out, key, value = _with_dense_rows(grad, query, out, key, value)
    key, value = _for_each_member(query, key, value)
    of_query, of_key, of_value = cpu_attention_backward(
        grad, query, key, value, out, lse, 0.0, how.highest == 0, scale=how.scale
    )
    return of_query, of_key.sum(1), of_value.sum(1)


def _forward_by_tiles(
    query: Tensor, key: Tensor, value: Tensor, how: Scoring
) -> tuple[Tensor, Tensor, Tensor]:
    if query.shape[2] > _TILE_ROWS:  # Every tile reads them again.
        key, value = key.contiguous(), value.contiguous()
    query, value = _by_group(query, key), value.flatten(0, 1)
    lowest_float = torch.finfo(query.dtype).min
    out = query.new_zeros(*query.shape[:3], value.shape[2])
    shift, total = query.new_full(out.shape[:3], lowest_float), query.new_zeros(out.shape[:3])
    for rows, columns, scores, kept in _tiles(query, key, how):
        shift[rows] = scores.amax(3).clamp_min(lowest_float)
        weights = scores.sub_(shift[rows][..., None]).exp_()
        total[rows] = weights.sum(3)
        out[rows] = _product(weights if kept is None else weights.mul_(kept), value[columns])
    return out.div_(total.clamp_min(1)[..., None]), shift, total


def _backward_by_tiles(
    grad: Tensor, query: Tensor, out: Tensor, lse: Tensor, key: Tensor, value: Tensor, how: Scoring
) -> tuple[Tensor, Tensor, Tensor]:
    keys, values = key.flatten(0, 1), value.flatten(0, 1)
    of_query, of_key, of_value = (x.new_zeros(x.shape) for x in (query, keys, values))
    for rows, columns, scores, kept in _tiles(query, key, how):
        weights = scores.sub_(lse[rows][..., None]).exp_()
        used, of_weights = weights, _product(grad[rows], values[columns].mT)
        if kept is not None:
            used, of_weights = weights * kept, of_weights.mul_(kept)
        of_scores = of_weights.sub_((grad[rows] * out[rows]).sum(3, keepdim=True)).mul_(weights)
        of_query[rows] = _product(of_scores, keys[columns])
        of_key[columns].add_(of_scores.flatten(1, 2).mT @ query[rows].flatten(1, 2))
        of_value[columns].add_(used.flatten(1, 2).mT @ grad[rows].flatten(1, 2))
    return of_query.mul_(how.scale), of_key.mul_(how.scale), of_value


def _product(by_group: Tensor, shared: Tensor) -> Tensor:
    return torch.unflatten(by_group.flatten(1, 2) @ shared, 1, by_group.shape[1:3])


class _Tile(NamedTuple):
    rows: tuple[slice, slice, slice]  # an index of the queries, by group
    columns: tuple[slice, slice]  # of the keys, whose batch and heads are one dim
    scores: Tensor  # -inf where hidden
    kept: Tensor | None  # dropout's factors


def _tiles(query: Tensor, key: Tensor, how: Scoring) -> Iterator[_Tile]:
    """Some queries at a time, with all the keys that they see. Both passes get the same tiles."""
    (groups, members, length), keys = query.shape[:3], key.flatten(0, 1)
    width = max(min(keys.shape[1], how.highest - how.lowest + _TILE_ROWS), 1)
    height = max(min(length, _TILE_ROWS, 4 * _TILE_SCORES // (members * width)), 1)
    depth = max(_TILE_SCORES // (members * height * width), 1)
    generator = torch.Generator(query.device).manual_seed(how.seed) if how.keep_prob < 1 else None
    for first in range(0, groups, depth):
        heads = slice(first, min(first + depth, groups))
        for top in range(0, length, height):
            rows = slice(top, min(top + height, length))
            columns = slice(max(top + how.lowest, 0), min(rows.stop + how.highest, keys.shape[1]))
            if columns.start >= columns.stop:
                continue
            scores = _product(query[heads, :, rows] * how.scale, keys[heads, columns].mT)
            _hide_outside_band(scores, rows, columns, how)
            if how.mask is not None:
                mask = _mask_of(heads, how.mask[:, :, rows, columns], key.shape[1])
                scores.masked_fill_(mask, -math.inf)
            kept = None
            if generator is not None:
                kept = torch.empty_like(scores, dtype=torch.float32).uniform_(generator=generator)
                kept = kept.lt_(how.keep_prob).to(scores.dtype).div_(how.keep_prob)
            yield _Tile((heads, slice(None), rows), (heads, columns), scores, kept)


def _hide_outside_band(scores: Tensor, rows: slice, columns: slice, how: Scoring) -> None:
    """Only the columns at a tile's two ends can be."""
    left = columns.start, min(rows.stop - 1 + how.lowest, columns.stop)
    right = max(rows.start + how.highest + 1, columns.start), columns.stop
    for start, stop in (left, right):
        if start < stop:
            row = torch.arange(rows.start, rows.stop, device=scores.device)
            diagonal = torch.arange(start, stop, device=scores.device) - row[:, None]
            edge = scores.narrow(3, start - columns.start, stop - start)
            edge.masked_fill_((diagonal < how.lowest) | (diagonal > how.highest), -math.inf)


def _mask_of(groups: slice, mask: Tensor, key_heads: int) -> Tensor:
    if mask.shape[:2] == (1, 1):
        return mask
    mask = mask.unflatten(1, (min(mask.shape[1], key_heads), -1))
    index = torch.arange(groups.start, groups.stop, device=mask.device)
    return mask[index // key_heads % mask.shape[0], index % mask.shape[1]]
