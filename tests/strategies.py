"""Hypothesis strategies for calls of each op, over shapes, strides, offsets and dtypes.

A strategy draws the form of a call. `filled` then gives it values of several kinds.
"""

import math
from functools import partial
from typing import NamedTuple

import torch
from hypothesis import strategies as st

from tests import casts
from tests.records import Call
from tests.records.argmin import tied
from tests.tensors import ALL_DTYPES, FLOATS, INTEGERS, random_bits, random_values

SMALL_ELEMENTS, LARGE_ELEMENTS = 6000, 300_000


class Strided(NamedTuple):
    shape: list[int]
    strides: list[int]
    offset: int
    dtype: torch.dtype

    def make(self, fill):
        last = sum((size - 1) * step for size, step in zip(self.shape, self.strides, strict=True))
        storage = fill((self.offset + max(last, 0) + 1,), self.dtype)
        return storage.as_strided(self.shape, self.strides, self.offset)


def special(shape, dtype):
    """Zeros, ends of the range, subnormals, infinities and NaN among ordinary values."""
    if dtype not in FLOATS:
        return random_bits(shape, dtype)
    info = torch.finfo(dtype)
    pool = [0.0, 1.0, info.max, info.tiny, info.tiny * info.eps, math.inf, math.nan]
    pool = torch.tensor([*pool, *(-value for value in pool)], dtype=dtype)
    return torch.where(torch.rand(shape) < 0.2, pool[torch.randint(14, shape)], tied(shape, dtype))


def few(shape, dtype):
    return tied(shape, dtype) if dtype in (*FLOATS, *INTEGERS) else random_bits(shape, dtype)


FILLS = (random_values, few, special, random_bits)


def filled(call, fill):
    args = (arg.make(fill) if isinstance(arg, Strided) else arg for arg in call.args)
    return Call(*args, **call.kwargs)


def within(budget, shape):
    while math.prod(size or 1 for size in shape) > budget:
        shape[shape.index(max(shape))] //= 2
    return shape


_SIZES = st.sampled_from([*[1, 2, 3] * 8, 0, *range(4, 20), 31, 32, 33, 63, 64, 65, 130, 257, 600])
_LARGE_SIZES = st.sampled_from([600, 66, 3, 1, 2, 7, 17, 101, 130, 1000, 4096, 4100, 70_001])


def small_shapes(min_rank=0):
    few_dims = st.lists(_SIZES, min_size=min_rank, max_size=4)
    many_dims = st.lists(st.integers(1, 3), min_size=5, max_size=10)
    return st.one_of(few_dims, few_dims, few_dims, many_dims).map(partial(within, SMALL_ELEMENTS))


def large_shapes(min_rank=0):
    """Large enough for threads, tiles and several buffers."""
    return st.lists(_LARGE_SIZES, min_size=2, max_size=4).map(partial(within, LARGE_ELEMENTS))


@st.composite
def strided(draw, shape, dtypes):
    """Dense in some order of dims, with gaps, steps, overlaps and broadcasts."""
    order = range(len(shape))[::-1]
    if draw(st.booleans()):
        order = draw(st.permutations(order))
    strides, extent = [0] * len(shape), 1
    odd_dims = draw(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=2))
    for position, dim in enumerate(order):
        strides[dim] = [0, 1, extent + 1, extent * 2, extent][dict(odd_dims).get(position, 4)]
        extent = max(extent, strides[dim] * shape[dim])
    return Strided(shape, strides, draw(st.integers(0, 5)), draw(st.sampled_from(dtypes)))


def spoil(draw, numbers):
    """Now and then, move one number a little, which usually makes the call a bad one."""
    numbers = list(numbers)
    if numbers and draw(st.integers(0, 7)) == 7:
        numbers[draw(st.integers(0, len(numbers) - 1))] += draw(st.integers(-3, 3))
        return numbers, False
    return numbers, True


def cuts(draw, length, max_parts):
    """Cumulative ends of parts that cover a length."""
    return [*sorted(draw(st.lists(st.integers(0, length), max_size=max_parts - 1))), length]


def differences(ends):
    return [end - start for start, end in zip([0, *ends], ends, strict=False)]


# Each strategy gives a call, and whether it is sure to be a good one.


@st.composite
def argmin(draw, shapes):
    shape = draw(shapes())
    bound = max(len(shape), 1)
    (dim,), good = spoil(draw, [draw(st.integers(-bound, bound - 1))])
    dim = draw(st.sampled_from([dim, dim, None]))
    out_dtype = draw(st.sampled_from([None, torch.int32]))
    x = draw(strided(shape, (*FLOATS, *INTEGERS)))
    return Call(x, dim, draw(st.booleans()), out_dtype=out_dtype), good and 0 not in shape


@st.composite
def broadcast_to(draw, shapes):
    target = draw(shapes())
    new_dims = draw(st.integers(0, len(target)))
    shape = [size if draw(st.booleans()) else 1 for size in target[new_dims:]]
    target, good = spoil(draw, [-1 if draw(st.integers(0, 5)) == 5 else size for size in target])
    return Call(draw(strided(shape, ALL_DTYPES)), target), good


@st.composite
def split_v(draw, shapes, tensors=0):
    shape = draw(shapes(1))
    dim = draw(st.integers(-len(shape), len(shape) - 1))
    sizes = differences(cuts(draw, shape[dim], 6))
    if draw(st.booleans()):
        sizes[draw(st.integers(0, len(sizes) - 1))] = -1
    (*sizes, dim), good = spoil(draw, [*sizes, dim])
    rest = [torch.tensor(arg) if i < tensors else arg for i, arg in enumerate((sizes, dim))]
    return Call(draw(strided(shape, ALL_DTYPES)), *rest), good


@st.composite
def div(draw, shapes):
    shape = draw(shapes())
    tile = [
        draw(st.sampled_from([n for n in range(size, 0, -1) if size % n == 0] or [0, 2]))
        for size in shape[draw(st.integers(0, len(shape))) :]
    ]
    tile, good = spoil(draw, tile)
    divisor = draw(strided([abs(size) for size in tile], FLOATS))
    out_dtype = draw(st.sampled_from([None, *FLOATS]))
    return Call(draw(strided(shape, FLOATS)), divisor, out_dtype=out_dtype), good


def grouped(draw, shapes, dtypes, **kwargs):
    shape, padded, list_type = draw(shapes(2)), draw(st.booleans()), draw(st.integers(0, 1))
    ends = cuts(draw, draw(st.integers(0, shape[0])) if padded else shape[0], 5)
    values, good = spoil(draw, differences(ends) if list_type else ends)
    group_list = torch.tensor(values, dtype=draw(st.sampled_from([torch.int64, torch.int32])))
    data, scale = draw(strided(shape, dtypes)), draw(strided([len(ends)], [torch.float32]))
    return Call(data, scale, group_list, group_list_type=list_type, padded=padded, **kwargs), good


@st.composite
def grouped_quant_max(draw, shapes):
    dst_type, round_mode = draw(st.sampled_from(casts.MODES))
    return grouped(draw, shapes, FLOATS[:3], dst_type=dst_type, round_mode=round_mode)


@st.composite
def grouped_dequant(draw, shapes):
    out_dtype = draw(st.sampled_from([None, *FLOATS]))
    return grouped(draw, shapes, list(casts.TORCH_DTYPES.values()), out_dtype=out_dtype)


CALLS = {
    "argmin": argmin,
    "broadcast_to": broadcast_to,
    "split_v": split_v,
    "split_v_dynamic": partial(split_v, tensors=1),
    "split_v_dynamic_dim": partial(split_v, tensors=2),
    "div": div,
    "grouped_quant_max": grouped_quant_max,
    "grouped_dequant": grouped_dequant,
}
