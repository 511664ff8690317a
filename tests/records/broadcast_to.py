import numpy as np
import torch
from expecttest import Expect

from tests.tensors import (
    DTYPE_OF_EACH_SIZE,
    THREAD_EDGES,
    VECTOR_EDGES,
    from_bytes,
    layouts,
    random_bits,
    to_bytes,
)

from .base import BadCall, Call, Record


def reference(x, shape):
    have = [1] * (len(shape) - x.dim()) + list(x.shape)
    shape = [old if new == -1 else new for old, new in zip(have, shape, strict=True)]
    return from_bytes(np.broadcast_to(to_bytes(x).numpy(), (*shape, x.element_size())), x.dtype)


def edges():
    for dtype in DTYPE_OF_EACH_SIZE:
        for n in VECTOR_EDGES:
            yield Call(random_bits((n,), dtype), [41, n])
            yield Call(random_bits((41, 1), dtype), [41, n])
            yield Call(random_bits((41, 1, n), dtype), [41, 3, n])
            yield from (Call(x, [35, n]) for x in layouts((35, n), dtype, random_bits))
            yield Call(random_bits((35, n), dtype).T, [n, 35])
        for n in THREAD_EDGES:
            yield Call(random_bits((), dtype), [n])
            yield from (Call(random_bits((n, 1), dtype), [n, times]) for times in (2, 3, 4))
            yield Call(random_bits((3,), dtype), [n, 3])
        for x in layouts((67, 1, 130, 37), dtype, random_bits):
            yield Call(x, [67, 2, 130, 37])
    # Results of several huge pages, whose rows are written in interleaved streams, and a remainder.
    for rows, width in ((40003, 65), (301, 4099), (7, 70001), (2, 1_100_003)):
        yield Call(random_bits((rows, 1), torch.bfloat16), [rows, width])
        yield Call(random_bits((width,), torch.bfloat16), [rows, width])
        yield Call(random_bits((rows, 1, width), torch.uint8), [rows, 2, width])
    # Large enough to be repeated a stretch at a time.
    yield from (Call(x, [3, -1, -1]) for x in layouts((401, 503), torch.float32, random_bits))
    # Transpositions of short rows, with few columns and with many.
    for width in (16, 17, 32, 33, 63, 64):
        for shape in ((3, 301, width), (16, 70, width), (301, 19, width)):
            x = random_bits(shape, torch.uint8).transpose(0, 1)
            yield Call(x, list(x.shape))
    # Transpositions to a few columns: from too few rows to several rounds of them, and with gaps.
    for dtype in DTYPE_OF_EACH_SIZE:
        for columns in range(2, 10):
            for rows in (7, 8, 128 // dtype.itemsize, 397):
                yield Call(random_bits((3, columns, rows), dtype).mT, [-1, -1, -1])
            yield Call(random_bits((columns, 90), dtype)[:, ::2].T, [-1, -1])
    # Attention heads that are split and merged: few, too many to follow, and too many to interleave.
    for shape in ((3, 530, 33), (17, 530, 33), (130, 270, 65), (700, 4, 16), (700, 70, 40)):
        x = random_bits(shape, torch.uint8).transpose(0, 1)
        yield from (Call(x, [copies, *x.shape]) for copies in (1, 2))
    # Rows that one vector holds several of, repeated to just under and over the widest shuffled.
    for width, gap in ((1, 0), (1, 2), (3, 0), (5, 2), (8, 0), (21, 1), (32, 0), (33, 0)):
        x = random_bits((523, 1, width + gap), torch.uint8)[..., gap:]
        copies = {2, 5, 15 // width, 127 // width, 127 // width + 1}
        yield from (Call(x, [-1, times, -1]) for times in copies)
    # One read serves two or three copies: of each row in turn, or of all the rows.
    for copies in (2, 3, 4, 7):
        for width in (33, 64, 1023, 1024, 1089, 4095, 4096, 8191, 8192, 8257, 40001, 524_353):
            x = random_bits((150_000 // width + 2, width + 5), torch.uint8)[:, :width]
            yield Call(x[:, None], [-1, copies, -1])
            yield Call(x, [copies, -1, -1])
        yield Call(random_bits((5, 40, 70), torch.uint8)[:, :37, :64], [copies, -1, -1, -1])


def bad_calls():
    x = torch.ones(2, 3)
    yield BadCall(
        Call(x, [3]),
        Expect(
            """broadcast_to: shape is [3], but must have at least as many dims as x, whose shape is [2, 3]"""
        ),
    )
    yield BadCall(
        Call(x, [4, 3]),
        Expect(
            """broadcast_to: shape[0] is 4, but must be 2 or -1: x has shape [2, 3], and only a dim of length 1 can be broadcast"""
        ),
    )
    yield BadCall(
        Call(x, [2, 1]),
        Expect(
            """broadcast_to: shape[1] is 1, but must be 3 or -1: x has shape [2, 3], and only a dim of length 1 can be broadcast"""
        ),
    )
    yield BadCall(
        Call(x, [-2, 2, 3]),
        Expect("""broadcast_to: shape[0] is -2, but must be -1 or non-negative"""),
    )
    yield BadCall(
        Call(torch.ones(0), [1]),
        Expect(
            """broadcast_to: shape[0] is 1, but must be 0 or -1: x has shape [0], and only a dim of length 1 can be broadcast"""
        ),
    )


RECORD = Record("broadcast_to", reference, bad_calls, edges)
