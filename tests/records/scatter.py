"""The references write element by element, or row by row, to the bytes of their arguments."""

import functools

import numpy as np
import torch
from expecttest import Expect

from torch_cann_ops.samples.tensors import as_bytes

from .base import BadCall, Call
from .twin import Twin


def scatter_nd_update_(input, indices, updates):
    target, source = as_bytes(input).numpy(), as_bytes(updates).numpy()
    for row in np.ndindex(*indices.shape[:-1]):
        place = tuple(indices[row].tolist())
        if place[0] != -1:
            target[place] = source[row]
    return input, indices, updates


def scatter_update_(input, indices, updates, axis):
    target, source = as_bytes(input).numpy(), as_bytes(updates).numpy()
    places = indices.tolist() if indices.dim() == 2 else enumerate(indices.flatten().tolist())
    between = (slice(None),) * (axis % input.dim() - 1)
    for update, (row, start) in zip(source, places, strict=True):
        target[(row, *between, slice(start, start + updates.shape[axis]))] = update
    return input, indices, updates


def scatter_pa_kv_cache(key, value, key_cache, value_cache, slot_mapping, cache_mode="PA_NZ"):
    for tokens, cache in ((key, key_cache), (value, value_cache)):
        target = as_bytes(cache).numpy()
        for token, slot in zip(as_bytes(tokens).numpy(), slot_mapping.tolist(), strict=True):
            if slot == -1:
                continue
            if cache_mode != "PA_NZ":
                target[divmod(slot, cache.shape[1])] = token
                continue
            block, offset = divmod(slot, cache.shape[-2])
            tiles = token.reshape(-1, cache.shape[-1], cache.itemsize)
            for place, tile in zip(np.ndindex(*cache.shape[1:-2]), tiles, strict=True):
                target[(block, *place, offset)] = tile
    return key, value, key_cache, value_cache, slot_mapping


def nd_call(indices, updates=(2, 4), dtype=torch.float32):
    return Call(torch.zeros(3, 5, 4), torch.tensor(indices), torch.ones(updates, dtype=dtype))


def bad_nd_calls():
    yield BadCall(
        nd_call([[0, 1], [1, 2]], dtype=torch.float16),
        Expect(
            """scatter_nd_update_: updates has dtype torch.float16, but must be torch.float32"""
        ),
    )
    yield BadCall(
        nd_call([[0.0, 1.0], [1.0, 2.0]]),
        Expect(
            """scatter_nd_update_: indices has dtype torch.float32, but must be torch.int64 or torch.int32"""
        ),
    )
    yield BadCall(
        nd_call([0, 1]),
        Expect(
            """scatter_nd_update_: indices has shape [2], but must have 2 or more dims, the last of a length from 1 to input's rank, 3"""
        ),
    )
    yield BadCall(
        nd_call([[0, 1, 2, 3]]),
        Expect(
            """scatter_nd_update_: indices has shape [1, 4], but must have 2 or more dims, the last of a length from 1 to input's rank, 3"""
        ),
    )
    yield BadCall(
        nd_call([[0, 1], [1, 2]], (1, 4)),
        Expect(
            """scatter_nd_update_: updates has shape [1, 4], but must have [2, 4] for an input of shape [3, 5, 4] and indices of shape [2, 2]"""
        ),
    )


def bad_nd_values():
    yield BadCall(
        nd_call([[0, 1], [3, 2]]),
        Expect(
            """scatter_nd_update_: indices[1, 0] is 3, but must be within input, unless the first index of its row is -1"""
        ),
    )
    yield BadCall(
        nd_call([[0, 1], [-2, 2]]),
        Expect(
            """scatter_nd_update_: indices[1, 0] is -2, but must be within input, unless the first index of its row is -1"""
        ),
    )
    yield BadCall(
        nd_call([[0, 1], [1, -1]]),
        Expect(
            """scatter_nd_update_: indices[1, 1] is -1, but must be within input, unless the first index of its row is -1"""
        ),
    )


def bad_nd_calls_out_of_place():
    yield BadCall(
        nd_call([0, 1]),
        Expect(
            """scatter_nd_update: indices has shape [2], but must have 2 or more dims, the last of a length from 1 to input's rank, 3"""
        ),
    )


def update_call(indices, updates=(2, 2, 4), axis=1):
    return Call(torch.zeros(3, 5, 4), torch.tensor(indices), torch.ones(updates), axis)


def bad_update_calls():
    yield BadCall(
        update_call([0, 1], axis=0),
        Expect(
            """scatter_update_: axis is 0, but must be a dim after the first of input, whose shape is [3, 5, 4]"""
        ),
        IndexError,
    )
    yield BadCall(
        update_call([0, 1], axis=-3),
        Expect(
            """scatter_update_: axis is -3, but must be a dim after the first of input, whose shape is [3, 5, 4]"""
        ),
        IndexError,
    )
    yield BadCall(
        update_call([0, 1], (2, 4)),
        Expect(
            """scatter_update_: updates has shape [2, 4], but may differ from input's, [3, 5, 4], only by being shorter in dims 0 and 1"""
        ),
    )
    yield BadCall(
        update_call([0, 1], (2, 6, 4)),
        Expect(
            """scatter_update_: updates has shape [2, 6, 4], but may differ from input's, [3, 5, 4], only by being shorter in dims 0 and 1"""
        ),
    )
    yield BadCall(
        update_call([0, 1], (2, 2, 1)),
        Expect(
            """scatter_update_: updates has shape [2, 2, 1], but may differ from input's, [3, 5, 4], only by being shorter in dims 0 and 1"""
        ),
    )
    yield BadCall(
        update_call([[0], [1]]),
        Expect(
            """scatter_update_: indices has shape [2, 1], but must have [2] or [2, 2] for updates of shape [2, 2, 4]"""
        ),
    )
    yield BadCall(
        update_call(0),
        Expect(
            """scatter_update_: indices has shape [], but must have [2] or [2, 2] for updates of shape [2, 2, 4]"""
        ),
    )


def bad_update_values():
    yield BadCall(
        update_call([0, 4]),
        Expect(
            """scatter_update_: indices[1] is 4, but must place all of its update within input"""
        ),
    )
    yield BadCall(
        update_call([0, -1]),
        Expect(
            """scatter_update_: indices[1] is -1, but must place all of its update within input"""
        ),
    )
    yield BadCall(
        update_call([[0, 0], [3, 0]]),
        Expect(
            """scatter_update_: indices[1, 0] is 3, but must place all of its update within input"""
        ),
    )


def bad_update_calls_out_of_place():
    yield BadCall(
        update_call([0]),
        Expect(
            """scatter_update: indices has shape [1], but must have [2] or [2, 2] for updates of shape [2, 2, 4]"""
        ),
    )


def paged_call(slots=(0, 9), value_cache=(2, 5, 3, 4), cache_mode="Norm", **others):
    given = {"key": torch.ones(2, 3, 8), "value": torch.ones(2, 3, 4)} | others
    caches = torch.zeros(2, 5, 3, 8), torch.zeros(value_cache)
    tokens = given.pop("key"), given.pop("value")
    return Call(*tokens, *caches, torch.tensor(slots), cache_mode=cache_mode, **given)


def bad_paged_calls():
    yield BadCall(
        paged_call(cache_mode="PA_NZ"),
        Expect(
            """scatter_pa_kv_cache: key_cache has shape [2, 5, 3, 8], but with cache_mode 'PA_NZ' must be (blocks, 24 / n, block size, n); for (blocks, block size, 3, 8), pass 'Norm'"""
        ),
    )
    yield BadCall(
        paged_call(cache_mode="ND"),
        Expect("""scatter_pa_kv_cache: cache_mode is 'ND', but must be 'PA_NZ', 'Norm' or None"""),
    )
    yield BadCall(
        paged_call(value=torch.ones(2, 3, 4).half()),
        Expect("""scatter_pa_kv_cache: value has dtype torch.float16, but must be torch.float32"""),
    )
    yield BadCall(
        paged_call(value=torch.ones(2, 12)),
        Expect(
            """scatter_pa_kv_cache: key and value have shapes [2, 3, 8] and [2, 12], but must be (tokens, heads, size), with the same tokens and heads"""
        ),
    )
    yield BadCall(
        paged_call(value_cache=(2, 5, 4, 3)),
        Expect(
            """scatter_pa_kv_cache: value_cache has shape [2, 5, 4, 3], but with cache_mode 'Norm' must be (blocks, block size, 3, 4)"""
        ),
    )
    yield BadCall(
        paged_call(value_cache=(1, 5, 3, 4)),
        Expect(
            """scatter_pa_kv_cache: value_cache has 1 blocks of 5 slots, but must have key_cache's 2 of 5"""
        ),
    )
    yield BadCall(
        paged_call([0]),
        Expect(
            """scatter_pa_kv_cache: slot_mapping has shape [1], but must have [2], a slot for each token"""
        ),
    )
    yield BadCall(
        paged_call(seq_lens=torch.tensor([1, 1])),
        Expect("""scatter_pa_kv_cache: seq_lens is a tensor, but this twin implements only None"""),
        NotImplementedError,
    )


def bad_paged_values():
    yield BadCall(
        paged_call([0, 10]),
        Expect(
            """scatter_pa_kv_cache: slot_mapping[1] is 10, but must be a slot of the caches, or -1"""
        ),
    )
    yield BadCall(
        paged_call([0, -2]),
        Expect(
            """scatter_pa_kv_cache: slot_mapping[1] is -2, but must be a slot of the caches, or -1"""
        ),
    )


def out_of_place(reference):
    return lambda *args: reference(*args)[0]


_unsharded = functools.partial(Twin, lacks=("DTensor",))
RECORDS = [
    _unsharded(
        "scatter_nd_update_", scatter_nd_update_, bad_nd_calls, make_bad_values=bad_nd_values
    ),
    _unsharded("scatter_nd_update", out_of_place(scatter_nd_update_), bad_nd_calls_out_of_place),
    _unsharded(
        "scatter_update_", scatter_update_, bad_update_calls, make_bad_values=bad_update_values
    ),
    _unsharded("scatter_update", out_of_place(scatter_update_), bad_update_calls_out_of_place),
    Twin(
        "scatter_pa_kv_cache",
        scatter_pa_kv_cache,
        bad_paged_calls,
        make_bad_values=bad_paged_values,
    ),
]
