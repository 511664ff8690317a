"""Writes to bfloat16 caches of 32,768 tokens, with 8 heads of 128."""

import functools

import torch
from torch import Tensor

import torch_cann_ops as cann

from ..peers import Run
from . import Case

_BLOCKS, _BLOCK_SIZE, _HEADS = 256, 128, (8, 128)


def _tokens(count: int) -> Tensor:
    return torch.randn(count, *_HEADS).bfloat16()


def _caches(count: int, *shape: int) -> list[Tensor]:
    """The twin and the spelling have caches of their own, so that their results can differ."""
    return [torch.zeros(shape, dtype=torch.bfloat16) for _ in range(count)]


def _slots(count: int) -> Tensor:
    return torch.randperm(_BLOCKS * _BLOCK_SIZE)[:count]


def _by_slot(tokens: int, *, in_place: bool) -> tuple[Run, Run]:
    ours, theirs = _caches(2, _BLOCKS * _BLOCK_SIZE, *_HEADS)
    slots, key = _slots(tokens), _tokens(tokens)
    twin = cann.scatter_nd_update_ if in_place else cann.scatter_nd_update
    spelling = theirs.index_put_ if in_place else theirs.index_put
    return lambda: twin(ours, slots[:, None], key), lambda: spelling((slots,), key)


def _by_sequence(tokens: int, *, in_place: bool) -> tuple[Run, Run]:
    ours, theirs = _caches(2, 4, 8192, *_HEADS)
    starts, key = torch.randint(4096, (4,)), _tokens(tokens // 4 * 4).unflatten(0, (4, -1))
    twin = cann.scatter_update_ if in_place else cann.scatter_update

    def spelling() -> Tensor:
        index = torch.arange(4)[:, None], starts[:, None] + torch.arange(tokens // 4)
        return (theirs.index_put_ if in_place else theirs.index_put)(index, key)

    return lambda: twin(ours, starts, key, 1), spelling


def _paged(tokens: int, *, mode: str) -> tuple[Run, Run]:
    shape = (_BLOCK_SIZE, *_HEADS) if mode == "Norm" else (64, _BLOCK_SIZE, 16)
    ours, theirs = _caches(2, _BLOCKS, *shape), _caches(2, _BLOCKS, *shape)
    slots, key, value = _slots(tokens), _tokens(tokens), _tokens(tokens)

    def twin() -> list[Tensor]:
        cann.scatter_pa_kv_cache(key, value, *ours, slots, cache_mode=mode)
        return ours

    def spelling() -> list[Tensor]:
        blocks, offsets = slots // _BLOCK_SIZE, slots % _BLOCK_SIZE
        for cache, new in zip(theirs, (key, value), strict=True):
            if mode == "Norm":
                cache[blocks, offsets] = new
            else:
                cache[blocks, :, offsets] = new.view(tokens, 64, 16)
        return theirs

    return twin, spelling


CASES = [
    Case("scatter_nd_update_", functools.partial(_by_slot, in_place=True), error=0),
    Case("scatter_nd_update", functools.partial(_by_slot, in_place=False), error=0),
    Case("scatter_update_, 4 sequences", functools.partial(_by_sequence, in_place=True), error=0),
    Case("scatter_update, 4 sequences", functools.partial(_by_sequence, in_place=False), error=0),
    Case("scatter_pa_kv_cache, Norm", functools.partial(_paged, mode="Norm"), error=0),
    Case("scatter_pa_kv_cache, PA_NZ", functools.partial(_paged, mode="PA_NZ"), error=0),
]
