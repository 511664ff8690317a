import torch
from expecttest import Expect

from . import rms_norm
from .base import BadCall, Call
from .twin import Twin


def reference(x1, x2, gamma, epsilon=1e-6):
    total = torch.from_numpy(x1.double().numpy() + x2.double().numpy())
    return *rms_norm.reference(total, gamma, epsilon), total


def result_dtypes(x1, *_):
    return *rms_norm.result_dtypes(x1), x1.dtype


def bad_calls():
    x, gamma = torch.ones(2, 8), torch.ones(8)
    yield BadCall(
        Call(x.int(), x, gamma),
        Expect(
            """add_rms_norm: x1 has dtype torch.int32, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        Call(x, x.half(), gamma),
        Expect("""add_rms_norm: x2 has dtype torch.float16, but must be torch.float32"""),
    )
    yield BadCall(
        Call(x.half(), x.half(), gamma),
        Expect("""add_rms_norm: gamma has dtype torch.float32, but must be torch.float16"""),
    )
    yield BadCall(
        Call(x, x[:1], gamma),
        Expect("""add_rms_norm: x2 has shape [1, 8], but must have x1's, [2, 8]"""),
    )
    yield BadCall(
        Call(x, x, gamma[:4]),
        Expect(
            """add_rms_norm: gamma has shape [4], but must have that of one or more last dims of x1, whose shape is [2, 8]"""
        ),
    )
    yield BadCall(
        Call(x, x, gamma, -1.0), Expect("""add_rms_norm: epsilon is -1.0, but must be at least 0""")
    )


RECORD = Twin("add_rms_norm", reference, bad_calls, result_dtypes=result_dtypes)
