import math

import numpy as np
import torch
from expecttest import Expect

from .base import BadCall, Call
from .twin import Twin


def swiglu(input, dim=-1):
    gate, up = np.split(input.double().numpy(), 2, dim)
    return torch.from_numpy(gate / (1 + np.exp(-gate)) * up)


def geglu(input, dim=-1, approximate=1, activate_left=False):
    up, gate = np.split(input.double().numpy(), 2, dim)[:: -1 if activate_left else 1]
    if approximate:
        gelu = gate * (1 + np.tanh(math.sqrt(2 / math.pi) * (gate + 0.044715 * gate**3))) / 2
    else:
        gelu = gate * np.vectorize(math.erfc, "d")(-gate / math.sqrt(2)) / 2
    return torch.from_numpy(gelu * up), torch.from_numpy(gelu)


def bad_swiglu_calls():
    x = torch.ones(3, 8)
    yield BadCall(
        Call(x.int()),
        Expect(
            """swiglu: input has dtype torch.int32, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        Call(x, 0),
        Expect("""swiglu: input has shape [3, 8], but the length of dim 0 must be even"""),
    )
    yield BadCall(
        Call(x, 2),
        Expect("""swiglu: dim is 2, but must be a dim of input, whose shape is [3, 8]"""),
        IndexError,
    )
    yield BadCall(
        Call(x[0, 0]),
        Expect("""swiglu: dim is -1, but must be a dim of input, whose shape is []"""),
        IndexError,
    )


def bad_geglu_calls():
    yield BadCall(
        Call(torch.ones(3, 7)),
        Expect("""geglu: input has shape [3, 7], but the length of dim -1 must be even"""),
    )
    yield BadCall(
        Call(torch.ones(3, 8), approximate=2),
        Expect("""geglu: approximate is 2, but must be 0 (erf) or 1 (tanh)"""),
    )


RECORDS = [Twin("swiglu", swiglu, bad_swiglu_calls), Twin("geglu", geglu, bad_geglu_calls)]
