from collections.abc import Iterator

import torch
from torch import Tensor

from ..meta.scatter import check_scatter_pa_kv_cache, slot_dim
from ..meta.values import require_values
from ..registry import plain_op
from ..routing import tables
from ..samples.calls import Call, Case
from ..samples.tensors import random_bits, random_values
from ..samples.tolerance import EXACT
from ._scatter import surely_below, write


def _call(slots: Tensor, dtype: torch.dtype, cache_mode: str | None, blocks: int = 2) -> Call:
    """Two heads, with values half the size of keys, for blocks of 16 slots."""
    tile = 32 // dtype.itemsize
    sizes, make = (2 * tile, tile), random_values if blocks == 2 else random_bits
    tokens = [(len(slots), 2, size) for size in sizes]
    caches = [
        (blocks, 2 * size // tile, 16, tile) if cache_mode == "PA_NZ" else (blocks, 16, 2, size)
        for size in sizes
    ]
    return Call(*(make(shape, dtype) for shape in tokens + caches), slots, cache_mode=cache_mode)


def _samples() -> Iterator[Call]:
    slots = torch.tensor([17, 0, 31])
    for dtype in (torch.float32, torch.bfloat16, torch.int8):
        yield _call(slots, dtype, "Norm")
        yield _call(slots.int(), dtype, "PA_NZ")
    yield _call(torch.tensor([-1, 5, -1]), torch.float16, None)
    key, value, *caches, _ = _call(slots, torch.int8, "PA_NZ").args
    yield Call(key, value, *(cache.unflatten(1, (2, -1)) for cache in caches), slots)
    yield _call(torch.tensor([20, -1, 3]), torch.float32, "PA_NZ")


def _hard_cases() -> Iterator[Case]:
    for mode in ("Norm", "PA_NZ"):
        yield Case(f"large, {mode}", _call(torch.randperm(1024)[:515], torch.float16, mode, 64))
    for dtype in (
        *(torch.uint8, torch.int16, torch.uint16, torch.int32, torch.uint32),
        *(torch.float8_e5m2, torch.float8_e4m3fn),
    ):
        yield Case("any bits", _call(torch.tensor([40, 3]), dtype, "Norm", 3))


def _typical_call(key: Tensor) -> Call:
    key, cache = key[:, None], key.new_empty(1, 16, 1, 64)
    return Call(key, key, cache, cache, key.new_zeros(2, dtype=torch.int64), cache_mode="Norm")


@plain_op(
    schema=(
        "cann::scatter_pa_kv_cache(Tensor key, Tensor value, Tensor(a!) key_cache, "
        "Tensor(b!) value_cache, Tensor slot_mapping, *, Tensor? compress_lens=None, "
        'Tensor? compress_seq_offsets=None, Tensor? seq_lens=None, str? cache_mode="PA_NZ") -> ()'
    ),
    check=check_scatter_pa_kv_cache,
    torch_npu_op="npu_scatter_pa_kv_cache",
    cann_kernel=tables.ai_core_only(
        "aclnnScatterPaKvCache",
        "ops-transformer/attention/scatter_pa_kv_cache",
        undocumented=("910", "310P", "310B", "950"),
        on_910B="int8 uint8 int16 uint16 int32 uint32 float16 bfloat16 float32 "
        "float8_e5m2 float8_e4m3fn",
    ),
    lacks={"compress_lens": (), "compress_seq_offsets": (), "seq_lens": ()},
    typical_call=_typical_call,
    samples=_samples,
    hard_cases=_hard_cases,
    tolerance=EXACT,
)
def scatter_pa_kv_cache(
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slot_mapping: Tensor,
    *,
    compress_lens: Tensor | None = None,
    compress_seq_offsets: Tensor | None = None,
    seq_lens: Tensor | None = None,
    cache_mode: str | None = "PA_NZ",
) -> None:
    """Write keys and values to their slots of a paged cache: ``torch_npu.npu_scatter_pa_kv_cache``.

    Args:
        key: (tokens, heads, size), in any dtype.
        value: like ``key``, but for its size.
        key_cache: in the dtype of ``key``. Both caches are unchanged if the call raises.
        value_cache: likewise.
        slot_mapping: int64 or int32: for each token, ``block * block size + offset``, or -1 for
            padding, which writes nothing. Where slots are equal, what remains is not defined.
        compress_lens: only None.
        compress_seq_offsets: only None.
        seq_lens: only None.
        cache_mode: with ``"Norm"`` or None, a cache is (blocks, block size, heads, size). With
            ``"PA_NZ"`` it is (blocks, heads * size / n, block size, n), or (blocks, heads,
            size / n, block size, n); on a card, n elements are 32 bytes.

    Example:
        >>> token, keys, values = torch.ones(1, 1, 1), *torch.zeros(2, 2, 2, 1, 1)
        >>> scatter_pa_kv_cache(token, token, keys, values, torch.tensor([2]), cache_mode="Norm")
        >>> keys.flatten()
        tensor([0., 0., 1., 0.])
    """
    caches = [cache.movedim(slot_dim(cache_mode), 1) for cache in (key_cache, value_cache)]
    blocks, block_size = caches[0].shape[:2]
    slots, kept = slot_mapping.long(), None
    if not surely_below(slots, blocks * block_size):
        valid = (slots >= -1) & (slots < blocks * block_size)
        rule = "must be a slot of the caches, or -1"
        require_values("scatter_pa_kv_cache", "slot_mapping", slots, valid, rule)
        kept = (slots >= 0) & valid.all()
    if block_size:
        index = slots // block_size, slots % block_size
        for cache, tokens in zip(caches, (key, value), strict=True):
            write(cache, index, tokens.reshape(tokens.shape[0], *cache.shape[2:]), kept)
