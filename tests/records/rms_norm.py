import math

import numpy as np
import torch
from expecttest import Expect

from .base import BadCall, Call
from .twin import Twin


def reference(input, gamma, epsilon=1e-6):
    """In float64, unrounded."""
    x, weight = input.double().numpy(), gamma.double().numpy()
    leading = x.shape[: x.ndim - weight.ndim]
    norms = np.array([math.hypot(*row) for row in x.reshape(-1, weight.size)])
    rms = np.sqrt(norms**2 / weight.size + epsilon).reshape(leading + (1,) * weight.ndim)
    return torch.from_numpy(x / rms * weight), torch.from_numpy(1 / rms)


def result_dtypes(input, *_):
    return input.dtype, torch.float64 if input.dtype == torch.float64 else torch.float32


def bad_calls():
    x, gamma = torch.ones(2, 8), torch.ones(8)
    yield BadCall(
        Call(x.int(), gamma),
        Expect(
            """rms_norm: input has dtype torch.int32, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        Call(x, gamma.half()),
        Expect("""rms_norm: gamma has dtype torch.float16, but must be torch.float32"""),
    )
    yield BadCall(
        Call(x.bfloat16(), gamma.half()),
        Expect(
            """rms_norm: gamma has dtype torch.float16, but must be torch.bfloat16 or torch.float32"""
        ),
    )
    yield BadCall(
        Call(x, gamma[:1]),
        Expect(
            """rms_norm: gamma has shape [1], but must have that of one or more last dims of input, whose shape is [2, 8]"""
        ),
    )
    yield BadCall(
        Call(x, gamma[0]),
        Expect(
            """rms_norm: gamma has shape [], but must have that of one or more last dims of input, whose shape is [2, 8]"""
        ),
    )
    yield BadCall(
        Call(x, x[None]),
        Expect(
            """rms_norm: gamma has shape [1, 2, 8], but must have that of one or more last dims of input, whose shape is [2, 8]"""
        ),
    )
    yield BadCall(
        Call(x[:, :0], gamma[:0]),
        Expect("""rms_norm: gamma has shape [0], but must not be empty"""),
    )
    yield BadCall(
        Call(x, gamma, -1.0), Expect("""rms_norm: epsilon is -1.0, but must be at least 0""")
    )


RECORD = Twin("rms_norm", reference, bad_calls, result_dtypes=result_dtypes)
