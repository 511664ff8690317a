import math

import numpy as np
import torch
from expecttest import Expect

from . import quantized
from .base import BadCall, Call
from .quantized import floats
from .twin import Twin


@np.errstate(all="ignore")
def reference(
    x,
    *,
    min_scale=0.0,
    round_mode="rint",
    dst_type=1,
    row_block_size=1,
    col_block_size=128,
    dst_type_max=0.0,
    architecture="950",
):
    x, form, one = floats(x), quantized.number(dst_type), np.float32(1)
    target = np.float32(dst_type_max or quantized.LARGEST[form])
    counts = math.ceil(x.shape[-2] / row_block_size), math.ceil(x.shape[-1] / col_block_size)
    scaled, scales = np.empty_like(x), np.empty((*x.shape[:-2], *counts), np.float32)
    for *batch, i, j in np.ndindex(scales.shape):
        rows = slice(i * row_block_size, (i + 1) * row_block_size)
        block = (*batch, rows, slice(j * col_block_size, (j + 1) * col_block_size))
        amax = abs(x[block]).max()
        scale = amax * (one / target) if architecture == "910B" else amax / target
        if np.isfinite(scale):
            scale = min(scale, one / np.float32(min_scale))
        scales[(*batch, i, j)] = scale
        if architecture == "910B":
            scaled[block] = x[block] * np.maximum(one / amax * target, np.float32(min_scale))
        else:
            scaled[block] = x[block] / scale
    return quantized.stored(quantized.encode(scaled, form), form), torch.from_numpy(scales)


def edges():
    x = quantized.hard_rows(40, torch.bfloat16)
    for form in (quantized.INT8, quantized.E5M2, quantized.E4M3FN):
        yield Call(x, dst_type=form, col_block_size=16)
        yield Call(x, dst_type=form, row_block_size=3, col_block_size=7, min_scale=1e3)
    yield Call(x, dst_type=quantized.HIFLOAT8, round_mode="round")
    yield Call(x[:0])


def bad_calls():
    x = torch.ones(4, 6)
    yield BadCall(
        Call(x.int()),
        Expect(
            """dynamic_block_quant: x has dtype torch.int32, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        Call(x[None, None]),
        Expect("""dynamic_block_quant: x has shape [1, 1, 4, 6], but must have 2 or 3 dims"""),
    )
    yield BadCall(
        Call(x, dst_type=296),
        Expect(
            """dynamic_block_quant: dst_type is FP4 E2M1, but must be torch.int8, torch_cann_ops.hifloat8, torch.float8_e5m2 or torch.float8_e4m3fn"""
        ),
    )
    yield BadCall(
        Call(x, dst_type=290),
        Expect("""dynamic_block_quant: round_mode is 'rint', but must be 'round' for HiFloat8"""),
    )
    yield BadCall(
        Call(x, round_mode="round"),
        Expect("""dynamic_block_quant: round_mode is 'round', but must be 'rint' for int8"""),
    )
    yield BadCall(
        Call(x, dst_type=290, round_mode="hybrid"),
        Expect(
            """dynamic_block_quant: round_mode is 'hybrid', but this twin implements only 'rint' or 'round'"""
        ),
        NotImplementedError,
    )
    yield BadCall(
        Call(x, min_scale=-1.0),
        Expect("""dynamic_block_quant: min_scale is -1.0, but must be finite and at least 0"""),
    )
    yield BadCall(
        Call(x, col_block_size=0),
        Expect("""dynamic_block_quant: col_block_size is 0, but must be at least 1"""),
    )


RECORD = Twin("dynamic_block_quant", reference, bad_calls, edges, lacks={"gradient"})
