"""What the mixture-of-experts ops share.

A *pair* is a token with one of the k experts that it chose. Pairs are numbered token by token.
"""

import torch
from torch import Tensor

from ._floats import widened


def inverse(permutation: Tensor) -> Tensor:
    places = torch.arange(permutation.shape[0], device=permutation.device)
    return places.scatter(0, permutation, places)


def top_k(scores: Tensor, k: int) -> Tensor:
    """The indices of the k best in the last dim, ranked in float32, the lowest first among equals.

    ``topk`` leaves the order of equals open, and a stable sort takes several times as long.
    """
    bits = scores.detach().float().view(torch.int32)
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # integers in the order of the floats
    count = scores.shape[-1]
    keys = torch.arange(0, -count, -1, device=scores.device).add(ordered, alpha=count)
    return keys.topk(k).indices


def rows_or_zeros(rows: Tensor, index: Tensor, absent: Tensor) -> Tensor:
    """``rows[index]``, with zeros where ``absent``. Appending them is quicker than masking."""
    if rows.dtype == torch.float8_e8m0fnu:  # which Inductor cannot store on the CPU
        return rows_or_zeros(rows.view(torch.uint8), index, absent).view(rows.dtype)
    padded = torch.cat([rows, rows.new_zeros(1, *rows.shape[1:])])
    taken = padded.index_select(0, index.masked_fill(absent, rows.shape[0]).flatten())
    return taken.view(*index.shape, *rows.shape[1:])


def weighted_sum(rows: Tensor, weights: Tensor | None) -> Tensor:
    """Each token's [k, hidden] rows, summed in float32 or float64."""
    rows = widened(rows)
    return rows.sum(1) if weights is None else (weights.to(rows.dtype)[:, None] @ rows)[:, 0]
