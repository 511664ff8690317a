import numpy as np
import torch
from expecttest import Expect

from .base import BadCall, Call
from .twin import Twin


def reference(input, weight, *, perm_x1=None, perm_x2=None, perm_y=None, batch_split_factor=1):
    """In float64, unrounded."""
    left, right = "mbk" if perm_x1 == [1, 0, 2] else "bmk", "bnk" if perm_x2 == [0, 2, 1] else "bkn"
    y = np.einsum(f"{left},{right}->mbn", input.double().numpy(), weight.double().numpy())
    if batch_split_factor > 1:
        y = np.stack(np.hsplit(y.reshape(len(y), -1), batch_split_factor))
    return torch.from_numpy(y)


def bad_calls():
    x, weight = torch.ones(4, 3, 8), torch.ones(4, 8, 2)
    yield BadCall(
        Call(x, weight.half()),
        Expect(
            """transpose_batchmatmul: weight has dtype torch.float16, but must be torch.float32"""
        ),
    )
    yield BadCall(
        Call(x[0], weight),
        Expect("""transpose_batchmatmul: input has shape [3, 8], but must be 3-d"""),
    )
    yield BadCall(
        Call(x, weight[:1]),
        Expect(
            """transpose_batchmatmul: once permuted, input and weight have shapes [4, 3, 8] and [1, 8, 2], but must be [B, M, K] and [B, K, N]"""
        ),
    )
    yield BadCall(
        Call(x, weight, perm_x2=[0, 2, 1]),
        Expect(
            """transpose_batchmatmul: once permuted, input and weight have shapes [4, 3, 8] and [4, 2, 8], but must be [B, M, K] and [B, K, N]"""
        ),
    )
    yield BadCall(
        Call(x, weight, perm_y=[0, 1, 2]),
        Expect("""transpose_batchmatmul: perm_y is [0, 1, 2], but must be [1, 0, 2]"""),
    )
    yield BadCall(
        Call(x, weight, batch_split_factor=3),
        Expect("""transpose_batchmatmul: batch_split_factor is 3, but must divide the batch, 4"""),
    )
    yield BadCall(
        Call(x, weight, bias=torch.ones(2)),
        Expect("""transpose_batchmatmul: bias is a tensor, but this twin implements only None"""),
        NotImplementedError,
    )


RECORD = Twin("transpose_batchmatmul", reference, bad_calls)
