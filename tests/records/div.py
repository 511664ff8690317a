import itertools
import math

import numpy as np
import torch
from expecttest import Expect

from tests.casts import round_to, to_numpy
from tests.tensors import FLOATS, THREAD_EDGES, VECTOR_EDGES, layouts, random_bits, random_values
from torch_cann_ops.samples.tensors import away_from_zero

from .base import BadCall, Call, Record


@np.errstate(all="ignore")
def reference(x, divisor, *, out_dtype=None):
    tile = [1] * (x.dim() - divisor.dim()) + list(divisor.shape)
    repeats = [length // max(period, 1) for length, period in zip(x.shape, tile, strict=True)]
    return round_to(to_numpy(x) / np.tile(to_numpy(divisor), repeats), out_dtype or x.dtype)


def edges():
    special = torch.tensor([0.0, -0.0, 1.0, -3.0, 6e-8, 65504.0, math.inf, -math.inf, math.nan])
    for dtype, divisor_dtype, out_dtype in itertools.product(FLOATS, repeat=3):
        x, divisor = random_bits((9, 1031), dtype), random_bits((1031,), divisor_dtype)
        yield Call(x, divisor, out_dtype=out_dtype)
        x = special.to(dtype)[:, None].expand(9, 9)
        yield Call(x, special.to(divisor_dtype), out_dtype=out_dtype)
    for dtype in FLOATS:
        for n in (*VECTOR_EDGES, *THREAD_EDGES):
            x = random_values((2, 2 * n), dtype)
            yield from (Call(x, away_from_zero(tile, dtype)) for tile in ((n,), (2, 1), (2, 2)))
        for x in layouts((66, 130, 38), dtype):
            yield Call(x, away_from_zero((19, 65, 33), dtype).permute(2, 1, 0))
    # Rows that are just short enough to be repeated in a buffer, and just too long.
    for width in (1008, 1023, 1024, 4095, 4097):
        yield Call(
            random_values((9, width), torch.float32), away_from_zero((width,), torch.float32)
        )
    # Divisors that repeat for a while and then change, at or near twice a buffer's worth. The
    # transposed inputs are read in tiles, whose rows each have a divisor of their own.
    for period, repeats in (
        (1, 600),
        (1, 4096),
        (1, 5001),
        (3, 1365),
        (3, 1366),
        (8, 700),
        (100, 77),
    ):
        for rows in (3, 67):
            divisor = away_from_zero((rows, period), torch.float32)
            yield Call(random_values((2 * rows, period * repeats), torch.float32), divisor)
            yield Call(random_values((period * repeats, rows), torch.float32).T, divisor)
    # The second of two threads meets half a row, a tile and a last row, all under one divisor.
    x = random_values((3, 600, 131), torch.float32).mT
    yield from (Call(x, away_from_zero((3, 1, 3), torch.float32)) for _ in range(3))
    # Sliced rows that are just short enough to go through a buffer, and just too long.
    for width in (127, 128):
        x = random_values((3, 4, 131), torch.float32)[..., :width]
        yield Call(x, away_from_zero((2, width), torch.float32))
    # Enough of them to be divided where they lie, from half a block to several. The last ends with
    # the storage. Divisors repeat, are consecutive, are gathered, and are read in tiles.
    for position, width in enumerate((2, 3, 4, 5, 8, 9, 15, 16, 17, 31, 32, 33, 127, 255, 256)):
        for dtype in FLOATS:
            rows = 2 * (2100 // width + 9)
            x = random_values((3, rows + 1, width + 1 + position), dtype)[:, 1:, -width:]
            yield Call(x, away_from_zero((width,), dtype))
            tile = ((3, rows, width), (rows, 1), (2, width))[position % 3]
            yield Call(x, away_from_zero(tile, FLOATS[position % 4]))
        yield Call(x, away_from_zero((width, rows, 3), torch.float32).permute(2, 1, 0))
    # Divisors that all such runs share: a tile of a run, with gaps, and a single one.
    for dtype in FLOATS:
        x = random_values((30001, 25), dtype)[:, 3:21]
        yield from (Call(x, away_from_zero((2 * n,), dtype)[::2]) for n in (1, 6, 18))
    # One divisor for each row, in rows round a block or two.
    for dtype, rows in itertools.product(FLOATS, (11, 131)):
        for width in (2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 65):
            yield Call(random_values((rows, width), dtype), away_from_zero((rows, 1), dtype))
    # The same in tiles either side of the sizes that pay for that loop, alone and repeated.
    for dtype, tile_bytes, repeats in itertools.product(FLOATS, (512, 4096), (1, 3)):
        enough = tile_bytes // (32 * dtype.itemsize)
        for rows in (enough - 1, enough):
            yield Call(random_values((repeats * rows, 32), dtype), away_from_zero((rows, 1), dtype))
    # The same in rows that are just too short to stream, and in longer ones.
    for dtype in FLOATS:
        for width in (1024 // dtype.itemsize - 1, 1024 // dtype.itemsize, 1031):
            yield Call(random_values((70, width), dtype), away_from_zero((35, 1), dtype))
    # Both operands are read in tiles, and those of either may be the smaller.
    for dtypes in itertools.permutations((torch.float16, torch.float64)):
        yield Call(*(away_from_zero((1100, 140), dtype).T for dtype in dtypes))
    heads = away_from_zero((600, 70, 3), torch.float32).transpose(0, 1)
    elements = away_from_zero((1800, 70), torch.float32).T.view(70, 600, 3)
    yield from (Call(heads, elements), Call(elements, heads))
    wide_heads = away_from_zero((14, 70, 150), torch.float32).transpose(0, 1)
    elements = away_from_zero((2100, 70), torch.float32).T.view(70, 14, 150)
    yield from (Call(wide_heads, elements), Call(elements, wide_heads))
    # Divisors that are both transposed and periodic.
    image = away_from_zero((1, 64, 64, 3), torch.float32).permute(0, 3, 1, 2)
    yield from (Call(random_values((7, 3, 64, 64), torch.float32), image) for _ in range(3))
    yield Call(
        random_values((2, 600, 66), torch.float32).mT, away_from_zero((600, 3), torch.float32).T
    )
    # Just past a 16-bit tie: rounding to float32 first would land on the tie, and then go down.
    for out_dtype in (torch.float16, torch.bfloat16):
        tie = 1 + torch.finfo(out_dtype).eps / 2
        x = torch.tensor([tie + 2**-40, tie, tie - 2**-40, -tie - 2**-40], dtype=torch.float64)
        yield Call(x, torch.ones(()), out_dtype=out_dtype)


def bad_calls():
    x = torch.ones(2, 6)
    yield BadCall(
        Call(x.int(), x),
        Expect(
            """div: x has dtype torch.int32, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        Call(x, x.long()),
        Expect(
            """div: divisor has dtype torch.int64, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        Call(x, x[None]),
        Expect(
            """div: divisor has shape [1, 2, 6], but must have no more dims than x, whose shape is [2, 6]"""
        ),
    )
    yield BadCall(
        Call(x, torch.ones(4)),
        Expect(
            """div: divisor has shape [4], but each of its dims must divide the matching one of x, whose shape is [2, 6]; 4 does not divide 6"""
        ),
    )
    yield BadCall(
        Call(x[:1], x),
        Expect(
            """div: divisor has shape [2, 6], but each of its dims must divide the matching one of x, whose shape is [1, 6]; 2 does not divide 1"""
        ),
    )
    yield BadCall(
        Call(x, torch.ones(0)),
        Expect(
            """div: divisor has shape [0], but each of its dims must divide the matching one of x, whose shape is [2, 6]; 0 does not divide 6"""
        ),
    )
    yield BadCall(
        Call(x, x, out_dtype=torch.int32),
        Expect(
            """div: out_dtype is torch.int32, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )


RECORD = Record("div", reference, bad_calls, edges)
