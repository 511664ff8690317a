"""The checks of the ops that write to caches."""

import math

from torch import Tensor

from .common import INDEX_DTYPES, check_choice, check_device, check_tensor, require


def check_scatter_nd_update(op: str, input: Tensor, indices: Tensor, updates: Tensor) -> None:
    _check_operands(op, input, indices, updates)
    require(
        indices.dim() >= 2 and 1 <= indices.shape[-1] <= input.dim(),
        lambda: (
            f"{op}: indices has shape {[*indices.shape]}, but must have 2 or more dims, the last "
            f"of a length from 1 to input's rank, {input.dim()}"
        ),
    )
    wanted = [*indices.shape[:-1], *input.shape[int(indices.shape[-1]) :]]
    require(
        [*updates.shape] == wanted,
        lambda: (
            f"{op}: updates has shape {[*updates.shape]}, but must have {wanted} for an input of "
            f"shape {[*input.shape]} and indices of shape {[*indices.shape]}"
        ),
    )


def check_scatter_update(
    op: str, input: Tensor, indices: Tensor, updates: Tensor, axis: int
) -> None:
    _check_operands(op, input, indices, updates)
    shape, rank = [*input.shape], input.dim()
    if not 0 < abs(axis) < rank:
        raise IndexError(
            f"{op}: axis is {axis}, but must be a dim after the first of input, whose shape is "
            f"{shape}"
        )

    def mismatch() -> str:
        return (
            f"{op}: updates has shape {[*updates.shape]}, but may differ from input's, {shape}, "
            f"only by being shorter in dims 0 and {axis}"
        )

    require(updates.dim() == rank, mismatch)
    for dim, (length, most) in enumerate(zip(updates.shape, shape, strict=True)):
        require(length <= most if dim in (0, axis % rank) else length == most, mismatch)
    count = updates.shape[0]
    require(
        [*indices.shape] in ([count], [count, 2]) or (indices.dim() == 0 and count == 1),
        lambda: (
            f"{op}: indices has shape {[*indices.shape]}, but must have [{count}] or [{count}, 2] "
            f"for updates of shape {[*updates.shape]}"
        ),
    )


def check_scatter_pa_kv_cache(
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slot_mapping: Tensor,
    cache_mode: str | None,
    **_: object,
) -> None:
    op = "scatter_pa_kv_cache"
    check_choice(op, "cache_mode", cache_mode, ("PA_NZ", "Norm", None))
    check_tensor(op, "key", key)
    others = {"value": value, "key_cache": key_cache, "value_cache": value_cache}
    for name, tensor in others.items():
        check_tensor(op, name, tensor, [key.dtype])
        check_device(op, name, tensor, key)
    check_tensor(op, "slot_mapping", slot_mapping, INDEX_DTYPES)
    check_device(op, "slot_mapping", slot_mapping, key)
    require(
        key.dim() == value.dim() == 3 and key.shape[:2] == value.shape[:2],
        lambda: (
            f"{op}: key and value have shapes {[*key.shape]} and {[*value.shape]}, but must be "
            "(tokens, heads, size), with the same tokens and heads"
        ),
    )
    require(
        slot_mapping.shape == key.shape[:1],
        lambda: (
            f"{op}: slot_mapping has shape {[*slot_mapping.shape]}, but must have "
            f"[{key.shape[0]}], a slot for each token"
        ),
    )
    _check_cache(op, "key", key, key_cache, cache_mode)
    _check_cache(op, "value", value, value_cache, cache_mode)
    keys, values = ((x.shape[0], x.shape[slot_dim(cache_mode)]) for x in (key_cache, value_cache))
    require(
        keys == values,
        lambda: (
            f"{op}: value_cache has {values[0]} blocks of {values[1]} slots, but must have "
            f"key_cache's {keys[0]} of {keys[1]}"
        ),
    )


def slot_dim(cache_mode: str | None) -> int:
    """The dim of a paged cache that runs through a block."""
    return -2 if cache_mode == "PA_NZ" else 1


def _check_cache(op: str, name: str, tokens: Tensor, cache: Tensor, mode: str | None) -> None:
    heads, size = tokens.shape[1:]

    def mismatch() -> str:
        plain = f"(blocks, block size, {heads}, {size})"
        tiled = f"(blocks, {heads * size} / n, block size, n); for {plain}, pass 'Norm'"
        return (
            f"{op}: {name}_cache has shape {[*cache.shape]}, but with cache_mode {mode!r} must be "
            f"{tiled if mode == 'PA_NZ' else plain}"
        )

    if mode == "PA_NZ":
        require(cache.dim() in (4, 5), mismatch)
        require(math.prod(cache.shape[1:-2]) * cache.shape[-1] == heads * size, mismatch)
    else:
        require(cache.shape[2:] == (heads, size), mismatch)


def _check_operands(op: str, input: Tensor, indices: Tensor, updates: Tensor) -> None:
    check_tensor(op, "input", input)
    check_tensor(op, "indices", indices, INDEX_DTYPES)
    check_tensor(op, "updates", updates, [input.dtype])
    check_device(op, "indices", indices, input)
    check_device(op, "updates", updates, input)
