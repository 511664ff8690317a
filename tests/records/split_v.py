import itertools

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
from torch_cann_ops.samples.split_v import with_tensors

from .base import BadCall, Call, Record


def reference(x, size_splits, dim=0):
    sizes, dim = np.array([int(size) for size in size_splits]), int(dim) % x.dim()
    sizes[sizes == -1] = x.shape[dim] - sizes[sizes != -1].sum()
    pieces = np.split(to_bytes(x).numpy(), sizes.cumsum()[:-1], dim)
    return [from_bytes(piece, x.dtype) for piece in pieces]


def edges():
    for dtype in DTYPE_OF_EACH_SIZE:
        for n in VECTOR_EDGES:
            yield Call(random_bits((41, 2 * n + 1), dtype), [n, 1, n], 1)
            yield Call(random_bits((2 * n + 1, 41), dtype).T, [n, 1, n], 1)
            yield Call(random_bits((5, 4, n), dtype), [1, 3], 1)
        for n in THREAD_EDGES:
            yield Call(random_bits((n,), dtype), [n // 3, 0, -1, 1])
            yield Call(random_bits((n, 4), dtype), [1, 3], 1)
            yield Call(random_bits((3, n), dtype), [5, -1], 1)
        for x in layouts((67, 130, 37), dtype, random_bits):
            yield from (Call(x, [3, -1, 0, 17], dim) for dim in range(3))
    # Many rows, with pieces that are narrower than a vector, wider, and longer than a page; all of
    # those at once; and very many.
    for sizes in ([1, 2, 9], [33, 31], [66, 64], [129, 200], [1024, 1100], [17000, 16500]):
        yield Call(random_bits((2_500_000 // sum(sizes), sum(sizes)), torch.uint8), sizes, 1)
    for sizes in ([1, 0, 300, 9, 40, 0], [32] * 64, [1] * 700):
        yield Call(random_bits((1031, sum(sizes)), torch.float32), sizes, 1)
    # Every way for 16 bytes to hold several rows, and some for 64.
    for width in (*range(2, 18), 20, 21, 32, 63):
        x = random_bits((1100 + width, width), torch.uint8)
        yield from (Call(x, [first, -1], 1) for first in range(1, width))


def bad_calls():
    x = torch.ones(2, 6)
    yield BadCall(
        Call(torch.tensor(1.0), [1]),
        Expect("""split_v: x is 0-d, but must have at least one dim"""),
    )
    yield BadCall(
        Call(x, []), Expect("""split_v: size_splits is empty, but must have at least one size""")
    )
    yield BadCall(
        Call(x, [2], 2),
        Expect("""split_v: dim is 2, but must be in [-2, 1] for a 2-d x"""),
        IndexError,
    )
    yield BadCall(
        Call(x, [2, 3], 1),
        Expect(
            """split_v: size_splits is [2, 3] and totals 5, but must total 6, the length of dim 1 of x"""
        ),
    )
    yield BadCall(
        Call(x, [7, -1], 1),
        Expect(
            """split_v: size_splits is [7, -1] and totals 7, but must total at most 6, the length of dim 1 of x"""
        ),
    )
    yield BadCall(
        Call(x, [-1, 2, -1], 1),
        Expect("""split_v: size_splits is [-1, 2, -1], but at most one size may be -1"""),
    )
    yield BadCall(
        Call(x, [8, -2], 1),
        Expect("""split_v: size_splits[1] is -2, but must be -1 or non-negative"""),
    )
    # In int64 this total would wrap round to 6.
    yield BadCall(
        Call(x, [2**62] * 4 + [6], 1),
        Expect(
            """split_v: size_splits is [4611686018427387904, 4611686018427387904, 4611686018427387904, 4611686018427387904, 6] and totals 18446744073709551622, but must total 6, the length of dim 1 of x"""
        ),
    )


def bad_dynamic_calls():
    x, sizes = torch.ones(2, 6), torch.tensor([1, 1])
    yield BadCall(
        Call(x, sizes.float()),
        Expect(
            """split_v: size_splits has dtype torch.float32, but must be torch.int64 or torch.int32"""
        ),
    )
    yield BadCall(
        Call(x, sizes[None]), Expect("""split_v: size_splits has shape [1, 2], but must be 1-d""")
    )


def bad_dim_calls():
    x, sizes = torch.ones(2, 6), torch.tensor([1, 1])
    yield BadCall(
        Call(x, sizes, torch.tensor(0.0)),
        Expect("""split_v: dim has dtype torch.float32, but must be torch.int64 or torch.int32"""),
    )
    yield BadCall(
        Call(x, sizes, torch.tensor([0, 1])),
        Expect("""split_v: dim has shape [2], but must have one element"""),
    )


def dynamic_record(name, dim_in_tensor, *more_bad_calls):
    """The static op's edges and bad calls, with their sizes and dim moved into tensors."""

    def convert(call):
        return Call(*with_tensors(call, dim_in_tensor).args)

    def make_edges():
        return map(convert, itertools.islice(edges(), 0, None, 50))

    def make_bad_calls():
        for make in (bad_calls, *more_bad_calls):
            yield from (BadCall(convert(bad.call), bad.message, bad.error) for bad in make())

    return Record(name, reference, make_bad_calls, make_edges)


RECORDS = [
    Record("split_v", reference, bad_calls, edges),
    dynamic_record("split_v_dynamic", False, bad_dynamic_calls),
    dynamic_record("split_v_dynamic_dim", True, bad_dynamic_calls, bad_dim_calls),
]
