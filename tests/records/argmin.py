import math

import numpy as np
import torch
from expecttest import Expect

from tests.casts import to_numpy
from tests.tensors import (
    FLOATS,
    THREAD_EDGES,
    VECTOR_EDGES,
    layouts,
    random_bits,
)
from torch_cann_ops.samples.argmin import DTYPES, tied, with_nans

from .base import BadCall, Call, Record


def reference(x, dim=None, keepdim=False, *, out_dtype=None):
    index = np.argmin(to_numpy(x), axis=dim if x.dim() else None, keepdims=keepdim)
    return torch.tensor(np.array(index), dtype=out_dtype or torch.int64)


def edges():
    for dtype in DTYPES:
        for make in (tied, with_nans, random_bits):
            for n in VECTOR_EDGES:
                yield Call(make((19, n), dtype), 1)
                yield Call(make((19, n), dtype), 0)
                yield Call(make((2, n, 3), dtype), 1, out_dtype=torch.int32)
        for n in THREAD_EDGES:
            yield Call(with_nans((n,), dtype))
            # The smallest is last, beyond what a narrow index lane can count; then tied.
            x = torch.full((n, 2), 9, dtype=dtype)
            x[-1] = x[n // 3, 1] = 3
            yield from (Call(x, 0), Call(x.T.contiguous(), 1), Call(x.T), Call(x[:, 0]))
        # A long row is read in four segments, which overlap by three here. The smallest is at and
        # round each seam, and again at the very end.
        for at in (seam + step for seam in (0, 4100, 8200, 12300) for step in (-1, 0, 2, 3)):
            x = torch.full((4 * 4100 + 3,), 9, dtype=dtype)
            x[at] = x[-1] = 3
            yield Call(x)
        for shape in ((300, 1031), (70001, 5), (37, 130, 67), (700, 40, 3)):
            for position, x in enumerate(layouts(shape, dtype, with_nans)):
                yield from (Call(x, dim) for dim in (None, *range(len(shape)))[position % 2 :: 2])
        # A thread starts between the two elements of a pair that is repeated.
        pairs = tied((16, 1, 2), dtype)
        yield from (Call(pairs.expand(16, 3501 + 32 * step, 2), 0) for step in range(3))
        for x in layouts((40, 7, 33), dtype, tied):
            yield from (Call(x, dim) for dim in (None, 0, 1, 2))
        highest = math.inf if dtype in FLOATS else torch.iinfo(dtype).max
        yield from (Call(torch.full((70, 70), highest, dtype=dtype)[:, :n], 1) for n in (3, 7, 70))
    x = torch.full((2**16 + 9, 33), 9, dtype=torch.int16)
    x[-2] = 3
    yield Call(x, 0)


def bad_calls():
    x = torch.ones(2, 3)
    yield BadCall(
        Call(x.bool()),
        Expect(
            """argmin: x has dtype torch.bool, but must be torch.float32, torch.bfloat16, torch.float16, torch.float64, torch.int8, torch.uint8, torch.int16, torch.int32 or torch.int64"""
        ),
    )
    yield BadCall(
        Call(x, 2), Expect("""argmin: dim is 2, but must be in [-2, 1] for a 2-d x"""), IndexError
    )
    yield BadCall(
        Call(x, -3), Expect("""argmin: dim is -3, but must be in [-2, 1] for a 2-d x"""), IndexError
    )
    yield BadCall(
        Call(torch.tensor(1.0), 1),
        Expect("""argmin: dim is 1, but must be in [-1, 0] for a 0-d x"""),
        IndexError,
    )
    yield BadCall(
        Call(torch.ones(2, 0), 1),
        Expect("""argmin: x has shape [2, 0], but the reduced dim 1 must not be empty"""),
        IndexError,
    )
    yield BadCall(
        Call(torch.ones(2, 0)),
        Expect("""argmin: x has shape [2, 0], but the reduced tensor must not be empty"""),
        IndexError,
    )
    yield BadCall(
        Call(x, out_dtype=torch.int16),
        Expect("""argmin: out_dtype is torch.int16, but must be torch.int64 or torch.int32"""),
    )
    yield BadCall(
        Call(torch.ones(1).expand(2**31 + 1), 0, out_dtype=torch.int32),
        Expect(
            """argmin: out_dtype is torch.int32, but the reduced dim 0 has 2147483649 elements, and an index must fit; use torch.int64"""
        ),
    )


RECORD = Record("argmin", reference, bad_calls, edges)
