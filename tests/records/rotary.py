import numpy as np
import torch
from expecttest import Expect

from .base import BadCall, Call
from .twin import Twin


def pairs(length, mode):
    """Where each pair is read, and where it is written."""
    half, quarter = length // 2, length // 4
    halves = [(i, i + half) for i in range(half)]
    neighbours = [(2 * i, 2 * i + 1) for i in range(half)]
    quarters = [(at + i, at + i + quarter) for at in (0, half) for i in range(quarter)]
    return {
        "half": (halves, halves),
        "interleave": (neighbours, neighbours),
        "quarter": (quarters, quarters),
        "interleave-half": (neighbours, halves),
    }[mode]


def rotary_mul(input, r1, r2, rotary_mode="half", rotate=None):
    x, cos, sin = (tensor.to(input.dtype).double().numpy() for tensor in (input, r1, r2))
    if rotate is not None:
        return torch.from_numpy(x * cos + np.einsum("...i,ij", x, rotate.double().numpy()) * sin)
    y = np.full(x.shape, np.nan)
    for (a, b), (i, j) in zip(*pairs(x.shape[-1], rotary_mode), strict=True):
        y[..., i] = x[..., a] * cos[..., i] - x[..., b] * sin[..., i]
        y[..., j] = x[..., b] * cos[..., j] + x[..., a] * sin[..., j]
    return torch.from_numpy(y)


def interleave_rope(x, cos, sin):
    return rotary_mul(x, cos, sin, "interleave-half")


def apply_rotary_pos_emb(query, key, cos, sin, layout="BSND", rotary_mode="half"):
    return [rotary_mul(x, cos, sin, rotary_mode) for x in (query, key)]


X, ANGLES = torch.ones(2, 3, 4, 6), torch.ones(2, 3, 1, 6)


def bad_rotary_mul_calls():
    yield BadCall(
        Call(X.int(), ANGLES, ANGLES),
        Expect(
            """rotary_mul: input has dtype torch.int32, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        Call(X, ANGLES, ANGLES.int()),
        Expect(
            """rotary_mul: r2 has dtype torch.int32, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        Call(X, ANGLES, ANGLES, "neox"),
        Expect(
            """rotary_mul: rotary_mode is 'neox', but must be 'half', 'interleave', 'quarter' or 'interleave-half'"""
        ),
    )
    yield BadCall(
        Call(X, ANGLES, ANGLES, "quarter"),
        Expect(
            """rotary_mul: input has shape [2, 3, 4, 6], but its last dim must be a multiple of 4"""
        ),
    )
    yield BadCall(
        Call(X[..., :5], ANGLES[..., :5], ANGLES[..., :5]),
        Expect(
            """rotary_mul: input has shape [2, 3, 4, 5], but its last dim must be a multiple of 2"""
        ),
    )
    yield BadCall(
        Call(X, ANGLES[..., :3], ANGLES[..., :3]),
        Expect(
            """rotary_mul: r1 has shape [2, 3, 1, 3], but must have the last dim of input, and broadcast to its shape, [2, 3, 4, 6]"""
        ),
    )
    yield BadCall(
        Call(X, ANGLES[..., :1], ANGLES[..., :1]),
        Expect(
            """rotary_mul: r1 has shape [2, 3, 1, 1], but must have the last dim of input, and broadcast to its shape, [2, 3, 4, 6]"""
        ),
    )
    yield BadCall(
        Call(X[:1], ANGLES, ANGLES),
        Expect(
            """rotary_mul: r1 has shape [2, 3, 1, 6], but must have the last dim of input, and broadcast to its shape, [1, 3, 4, 6]"""
        ),
    )
    yield BadCall(
        Call(X, ANGLES, ANGLES[:1]),
        Expect("""rotary_mul: r2 has shape [1, 3, 1, 6], but must have r1's, [2, 3, 1, 6]"""),
    )
    yield BadCall(
        Call(X, ANGLES, ANGLES, rotate=torch.eye(3)),
        Expect("""rotary_mul: rotate has shape [3, 3], but must have [6, 6]"""),
    )


def bad_interleave_rope_calls():
    yield BadCall(
        Call(X.half(), ANGLES, ANGLES),
        Expect("""interleave_rope: cos has dtype torch.float32, but must be torch.float16"""),
    )
    yield BadCall(
        Call(X.transpose(1, 2), ANGLES, ANGLES),
        Expect(
            """interleave_rope: cos has shape [2, 3, 1, 6], but must have the last dim of x, and broadcast to its shape, [2, 4, 3, 6]"""
        ),
    )


def bad_apply_rotary_pos_emb_calls():
    yield BadCall(
        Call(X, X.half(), ANGLES, ANGLES),
        Expect("""apply_rotary_pos_emb: key has dtype torch.float16, but must be torch.float32"""),
    )
    yield BadCall(
        Call(X, X, ANGLES.half(), ANGLES),
        Expect("""apply_rotary_pos_emb: cos has dtype torch.float16, but must be torch.float32"""),
    )
    yield BadCall(
        Call(X, X[:1], ANGLES, ANGLES),
        Expect(
            """apply_rotary_pos_emb: key has shape [1, 3, 4, 6], but may differ from query's, [2, 3, 4, 6], only in dim 2"""
        ),
    )
    yield BadCall(
        Call(X, X, X, X),
        Expect(
            """apply_rotary_pos_emb: cos has shape [2, 3, 4, 6], but dim 2 must have length 1 in the layout 'BSND'"""
        ),
    )
    yield BadCall(
        Call(X, X, ANGLES, ANGLES, "TND"),
        Expect(
            """apply_rotary_pos_emb: query has shape [2, 3, 4, 6], but must have 3 dims in the layout 'TND'"""
        ),
    )
    yield BadCall(
        Call(X, X, ANGLES, ANGLES, "BHSD"),
        Expect(
            """apply_rotary_pos_emb: layout is 'BHSD', but must be 'BSND', 'BSH', 'SBND', 'BNSD' or 'TND'"""
        ),
    )
    yield BadCall(
        Call(X, X, ANGLES, ANGLES, rotary_mode="interleave-half"),
        Expect(
            """apply_rotary_pos_emb: rotary_mode is 'interleave-half', but must be 'half', 'interleave' or 'quarter'"""
        ),
    )


RECORDS = [
    Twin("rotary_mul", rotary_mul, bad_rotary_mul_calls),
    Twin("interleave_rope", interleave_rope, bad_interleave_rope_calls),
    Twin("apply_rotary_pos_emb", apply_rotary_pos_emb, bad_apply_rotary_pos_emb_calls),
]
