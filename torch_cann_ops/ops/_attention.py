"""What the definitions of the attention ops share: layouts, and the meaning of sparse modes."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..meta.attention import ALL_TOKENS
from ..meta.common import known
from ..meta.values import require_values


def to_bnsd(x: Tensor, layout: str, heads: int) -> Tensor:
    """A view in which packed sequences are a batch of one."""
    if "H" in layout:
        x = x.unflatten(-1, (heads, x.shape[-1] // heads))
    return (x if "B" in layout else x[None]).permute([*map(_in_four_dims(layout).index, "BNSD")])


def from_bnsd(x: Tensor, layout: str, dtype: torch.dtype) -> Tensor:
    x = x.permute([*map("BNSD".index, _in_four_dims(layout))])
    x = x.to(dtype, memory_format=torch.contiguous_format)
    x = x if "B" in layout else x.squeeze(0)
    return x.flatten(-2) if "H" in layout else x


def _in_four_dims(layout: str) -> str:
    return "B" * ("B" not in layout) + layout.replace("H", "ND").replace("T", "S")


def packed(pieces: Sequence[Tensor], tokens: int, padding: float = 0) -> Tensor:
    """The pieces end to end in their first dim, which is then padded to that many tokens."""
    missing = tokens - sum(piece.shape[0] for piece in pieces)
    return torch.cat([*pieces, pieces[0].new_full((missing, *pieces[0].shape[1:]), padding)])


def joined(pieces: Sequence[Tensor], layout: str, tokens: int, padding: float = 0) -> Tensor:
    """One BNSD result from those of the pieces, with ``padding`` where there is no sequence."""
    if "T" in layout:
        return packed([x[0].transpose(0, 1) for x in pieces], tokens, padding).transpose(0, 1)[None]
    if len(pieces) == 1 and known(pieces[0].shape[2] == tokens):
        return pieces[0]
    return torch.cat([F.pad(x, [0, 0, 0, tokens - x.shape[2]], value=padding) for x in pieces])


def band(sparse_mode: int, before: int, after: int, queries: int, keys: int) -> tuple[int, int]:
    """The lowest and the highest diagonal of a sequence's scores that a sparse mode shows."""
    if sparse_mode in (1, 2, 3):
        before, after = ALL_TOKENS, ALL_TOKENS if sparse_mode == 1 else 0
    origin = keys - queries if sparse_mode in (3, 4) else 0
    return origin - min(before, ALL_TOKENS), origin + min(after, ALL_TOKENS)


def require_triangle(op: str, mask: Tensor, sparse_mode: int) -> None:
    """A card cuts its pattern out of this mask unchecked, so any other gives wrong results."""
    flags = mask.view(torch.uint8).reshape(mask.shape[-2:])
    # Each diagonal is constant, so the first row and column settle the rest.
    faults = flags[1:, 1:] ^ flags[:-1, :-1], flags[0, 1:] ^ 1, flags[:, 0]
    is_triangle = torch.stack([fault.amax() for fault in faults]).amax() == 0
    rule = f"must be 1 above the diagonal and 0 elsewhere in sparse_mode {sparse_mode}"
    require_values(op, "atten_mask", flags, is_triangle, rule)
