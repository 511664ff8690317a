"""Calls of either version of ``fused_infer_attention_score``.

No chip takes float32, so those calls can be tiny. The others keep to CANN's manual.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ..meta.fused_infer_attention_score import CACHE_LAYOUTS, Names
from .attention import operand, random_mask, triangle
from .calls import Call, Case


def inference_call(
    names: Names,
    layout: str,
    dtype: torch.dtype = torch.float32,
    *,
    tokens: tuple[int, int] = (5, 9),
    heads: tuple[int, int] = (4, 2),
    sizes: tuple[int, int] = (8, 8),
    lengths: tuple[Sequence[int] | None, Sequence[int] | None] = (None, None),
    rope: int = 0,
    cache_rank: int | None = None,
    lse: bool = True,
    **options: Any,
) -> Call:
    """``tokens`` and ``heads`` are those of query and key; ``sizes`` those of key and value.

    With ``cache_rank``, each of the two sequences has 3 blocks of the key's ``tokens``.
    """
    inner = layout.partition("_")[0]

    def keys(size: int) -> torch.Tensor:
        if cache_rank is None:
            return operand(inner, dtype, 2, heads[1], tokens[1], size)
        cache = operand(CACHE_LAYOUTS[min(cache_rank, 4)], dtype, 6, heads[1], tokens[1], size)
        return (
            cache.unflatten(3, (-1, 16)).transpose(2, 3).contiguous() if cache_rank == 5 else cache
        )

    if cache_rank:
        options |= {"block_table": torch.randperm(6).view(2, 3).int(), "block_size": tokens[1]}
    if rope:
        options["query_rope"] = operand(inner, dtype, 2, heads[0], tokens[0], rope)
        options["key_rope"] = keys(rope)
    options |= {
        names.heads: heads[0],
        names.query_lengths: lengths[0],
        names.key_lengths: lengths[1],
        names.scale: (sizes[0] + rope) ** -0.5,
        names.returns_lse: lse,
    }
    query = operand(inner, dtype, 2, heads[0], tokens[0], sizes[0])
    return Call(
        query, *map(keys, sizes), input_layout=layout, num_key_value_heads=heads[1], **options
    )


def calls(names: Names) -> Iterator[Call]:
    def call(*args: Any, **options: Any) -> Call:
        return inference_call(names, *args, **options)

    causal: dict[str, Any] = {"atten_mask": triangle(4), "sparse_mode": 3}
    window = {"atten_mask": triangle(4), "sparse_mode": 4, "pre_tokens": 2, "next_tokens": 1}
    sink = {"learnable_sink": torch.randn(4)} if names.op.endswith("v2") else {}
    yield call("TND", lengths=([2, 5], [23, 10]), cache_rank=3, **window, **sink)
    yield call("BNSD_BSND", lengths=([5], [9, 6]), **causal)
    yield call("NTD_TND", lengths=([2, 5], [4, 9]), rope=4, sizes=(8, 4), **causal)
    yield call("BSH", atten_mask=triangle(4), sparse_mode=2, lse=False)
    yield call("BSND", torch.float16, sizes=(16, 16), atten_mask=random_mask(2, 1, 5, 9))
    decode: dict[str, Any] = {"tokens": (1, 16), "lengths": (None, [33, 7]), "sizes": (16, 16)}
    yield call("BNSD", torch.bfloat16, cache_rank=4, lse=False, **decode)


def hard_cases(names: Names) -> Iterator[Case]:
    def case(about: str, layout: str, **options: Any) -> Case:
        return Case(about, inference_call(names, layout, torch.bfloat16, **options))

    long: dict[str, Any] = {"sizes": (128, 128), "atten_mask": triangle()}
    packed: dict[str, Any] = {"tokens": (140, 170), "lengths": ([131, 140], [150, 170])}
    paged: dict[str, Any] = {"tokens": (5, 128), "lengths": ([1, 5], [300, 129])}
    window: dict[str, Any] = {"sparse_mode": 4, "pre_tokens": 20, "next_tokens": 0}
    yield case("packed", "TND", sparse_mode=3, **packed, **long)
    yield case("top left", "BNSD", sparse_mode=2, tokens=(140, 170), **long)
    yield case("paged window", "TND", cache_rank=3, **window, **paged, **long)
    mla: dict[str, Any] = {"heads": (4, 1), "sizes": (512, 512), "rope": 64, "lse": False}
    call = inference_call(
        names,
        "TND_NTD",
        torch.bfloat16,
        cache_rank=5,
        sparse_mode=3,
        atten_mask=triangle(),
        **paged,
        **mla,
    )
    query, latent, _ = call.args  # A card may read the values from the keys.
    yield Case("MLA", Call(query, latent, latent, **call.kwargs))
