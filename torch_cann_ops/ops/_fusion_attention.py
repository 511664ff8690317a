"""What ``fusion_attention`` and its gradient share."""

from collections.abc import Iterator, Sequence
from typing import Any

from torch import Tensor

from ..composite.attention import Scoring
from ..meta.attention import COMPRESSED_MODES, compressed_mask_limit
from ..meta.fusion_attention import COPIES, Problem, check
from ..routing import tables
from ..routing.chips import Chip
from ._attention import band, packed, require_triangle, to_bnsd
from ._floats import widened

LACKS = {"pse": (), "padding_mask": (), "prefix": (), "sparse_mode": (1, 2, 3, 4)}


def kernel(entry_point: str, folder: str) -> tables.Kernel:
    source = f"ops-transformer/attention/{folder}"
    return tables.ai_core_only(entry_point, source, on_910B_950="float16 bfloat16 float32")


def limits(chip: Chip, **arguments: Any) -> dict[str, bool]:
    problem, mask = check("fusion_attention", **arguments), arguments["atten_mask"]
    is_compressed = arguments["sparse_mode"] in COMPRESSED_MODES
    scores = max(problem.query_lengths), max(problem.key_lengths)
    is_oversized = mask is not None and not is_compressed and mask.shape[-2:] != scores
    return {
        "takes heads of at most 768 elements": problem.query.size > 768,
        "takes at most 256 heads": problem.query.heads > 256 and chip.architecture == "910B",
        "takes no heads of value that are larger than those of key": (
            problem.value.size > problem.key.size
        ),
        "takes no atten_mask that is larger than the scores": (
            is_oversized and chip.architecture == "910B"
        ),
        **compressed_mask_limit(mask, is_compressed),
    }


def scorings(
    op: str,
    problem: Problem,
    mask: Tensor | None,
    sparse_mode: int,
    window: tuple[int, int],
    scale: float,
    keep_prob: float,
    draw: tuple[int, int],
) -> Iterator[Scoring]:
    """One for each packed sequence, or one for the whole batch."""
    if mask is None:
        sparse_mode = 1  # A card then attends to every key, whatever the mode.
    elif sparse_mode in COMPRESSED_MODES:
        require_triangle(op, mask, sparse_mode)
        mask = None
    else:
        mask = (mask[None, None] if mask.dim() == 2 else mask).bool()
    for index, lengths in enumerate(zip(problem.query_lengths, problem.key_lengths, strict=True)):
        seed = hash((*draw, index)) % 2**63
        yield Scoring(mask, *band(sparse_mode, *window, *lengths), scale, keep_prob, seed)


def sequences(x: Tensor, layout: str, heads: int, lengths: Sequence[int]) -> Sequence[Tensor]:
    """The widened BNSD piece for each scoring."""
    x = to_bnsd(x, layout, heads)
    pieces = x.split([*lengths, x.shape[2] - sum(lengths)], 2)[:-1] if layout == "TND" else [x]
    return [widened(piece) for piece in pieces]


def pack_statistic(pieces: Sequence[Tensor], problem: Problem, softmax_layout: str) -> Tensor:
    """``softmax_max`` or ``softmax_sum``, from each piece's (batch, heads, tokens)."""
    if problem.layout == "TND":
        # By default a card writes each sequence heads first, though the shape says otherwise.
        rows = [x[0].T if softmax_layout else x.view(x.shape[2], x.shape[1]) for x in pieces]
        pieces = [packed(rows, problem.query.tokens)]
    return pieces[0][..., None].expand(*pieces[0].shape, COPIES)


def unpack_statistic(statistic: Tensor, problem: Problem, softmax_layout: str) -> Sequence[Tensor]:
    if problem.layout != "TND":
        return [statistic[..., 0]]
    pieces = statistic[: sum(problem.query_lengths), :, 0].split(problem.query_lengths)
    return [(x.T if softmax_layout else x.reshape(x.shape[::-1]))[None] for x in pieces]
