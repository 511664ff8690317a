"""What the checks of the attention ops share.

A layout names a tensor's dims: B the batch, N the heads, S a sequence's tokens, D a head's
elements, H those of all heads, and T the tokens of sequences that are packed end to end.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .common import abridged, check_device, check_tensor, known, require

#: The sparse modes whose mask is a fixed triangle, from which the kernel cuts its pattern.
COMPRESSED_MODES = (2, 3, 4)
#: That triangle's side, on every chip.
COMPRESSED_SIDE = 2048
#: The default of the ops' two window sizes.
ALL_TOKENS = 2**31 - 1


class Sizes(NamedTuple):
    batch: int
    heads: int
    tokens: int
    size: int


def check_like_query(
    op: str, name: str, tensor: Tensor, query: Tensor, dtypes: Collection[torch.dtype] = ()
) -> None:
    """Refuse a tensor that is not on the query's device, or by default not of its dtype."""
    check_tensor(op, name, tensor, dict.fromkeys(dtypes or [query.dtype]))
    check_device(op, name, tensor, query)


def check_shape(op: str, name: str, tensor: Tensor, wanted: Sequence[int], why: str) -> None:
    def message() -> str:
        return f"{op}: {name} has shape {[*tensor.shape]}, but must have {[*wanted]}, {why}"

    require(tensor.dim() == len(wanted), message)
    for length, expected in zip(tensor.shape, wanted, strict=True):
        require(length == expected, message)


def check_rank(op: str, name: str, tensor: Tensor, layout: str) -> None:
    if tensor.dim() != len(layout):
        raise RuntimeError(
            f"{op}: {name} has shape {[*tensor.shape]}, but must have {len(layout)} dims in "
            f"layout {layout}"
        )


def sizes_of(op: str, name: str, tensor: Tensor, layout: str, heads: int) -> Sizes:
    """Those of a tensor that must have so many heads. Packed sequences count as one."""
    check_rank(op, name, tensor, layout)
    dims = dict(zip(layout.replace("T", "S"), tensor.shape, strict=True))

    def message() -> str:
        return (
            f"{op}: {name} has shape {[*tensor.shape]} in layout {layout}, but must have {heads} "
            "heads of one size, which is not 0"
        )

    require(dims["H"] % heads == 0 if "H" in dims else dims["N"] == heads, message)
    size = dims["H"] // heads if "H" in dims else dims["D"]
    require(size > 0, message)
    return Sizes(dims.get("B", 1), heads, dims["S"], size)


def shape_in(layout: str, sizes: Sizes) -> list[int]:
    dims = dict(zip("BNSD", sizes, strict=True), T=sizes.tokens, H=sizes.heads * sizes.size)
    return [dims[letter] for letter in layout]


def statistics_layout(layout: str) -> str:
    """That of the results that describe each query's softmax."""
    return "TND" if "T" in layout else "BNSD"


def check_groups(op: str, heads: int, key_heads: int) -> None:
    def message() -> str:
        return f"{op}: key has {key_heads} heads, but that must divide the {heads} of query"

    require(key_heads > 0, message)
    require(heads % key_heads == 0, message)


def packed_lengths(op: str, name: str, ends: Sequence[int] | None, tokens: int) -> list[int]:
    """The lengths of packed sequences, from their running totals."""
    if not ends:
        raise RuntimeError(f"{op}: {name} is {ends}, but packed sequences need their ends")
    lengths = [end - start for start, end in zip([0, *ends], ends, strict=False)]
    for length in (*lengths, tokens - ends[-1]):
        require(
            length >= 0,
            lambda: (
                f"{op}: {name} is {abridged(ends)}, but must be running totals of the lengths, "
                f"which never fall and do not pass the {tokens} tokens"
            ),
        )
    return lengths


def check_compressed_mask(op: str, mask: Tensor, sparse_mode: int) -> None:
    def message() -> str:
        return (
            f"{op}: atten_mask has shape {[*mask.shape]}, but sparse_mode {sparse_mode} takes one "
            f"square, torch.ones({COMPRESSED_SIDE}, {COMPRESSED_SIDE}).triu(1).bool()"
        )

    require(2 <= mask.dim() <= 4, message)
    require(mask.shape[-2] == mask.shape[-1], message)
    require(mask.shape[-1] > 1, message)
    require(mask.numel() == mask.shape[-1] ** 2, message)


def check_full_mask(
    op: str,
    mask: Tensor,
    shape: Sequence[int],
    query: Sizes,
    query_lengths: Sequence[int],
    key_lengths: Sequence[int],
) -> None:
    """``shape`` is the mask's in 4 dims. Each sequence uses its top left corner."""
    batch, heads = query.batch, query.heads

    def message() -> str:
        wanted = [batch, heads, max(query_lengths), max(key_lengths)]
        return (
            f"{op}: atten_mask has shape {[*mask.shape]}, but must cover scores of shape {wanted}, "
            "where only the batch and the heads broadcast"
        )

    require(len(shape) == 4, message)
    for length, full in zip(shape, (batch, heads), strict=False):
        require(known(length == 1) or length == full, message)
    for rows, columns in zip(query_lengths, key_lengths, strict=True):
        require(shape[2] >= rows, message)
        require(shape[3] >= columns, message)


def compressed_mask_limit(mask: Tensor | None, is_compressed: bool) -> dict[str, bool]:
    side = COMPRESSED_SIDE
    is_broken = is_compressed and mask is not None and mask.shape[-1] != side
    return {f"takes only a {side} x {side} atten_mask in sparse modes 2 to 4": is_broken}
