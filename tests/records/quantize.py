import numpy as np
import torch
from expecttest import Expect

from . import quantized
from .base import BadCall, Call
from .quantized import floats
from .twin import Twin

_PLAIN = {torch.quint8: np.uint8, torch.int32: np.int32}


@np.errstate(all="ignore")
def reference(input, scales, zero_points, dtype, axis=1, div_mode=True):
    axis = axis if scales.numel() > 1 and (div_mode or axis == -2) else -1
    x, factors = np.moveaxis(floats(input), axis, -1), floats(scales).ravel()
    x = x / factors if div_mode else x * factors
    if zero_points is not None:
        x = x + floats(zero_points).ravel()
    x = np.moveaxis(x, -1, axis)
    if dtype in _PLAIN:
        bounds = np.iinfo(_PLAIN[dtype])
        integers = np.rint(np.nan_to_num(x.astype(np.float64))).clip(bounds.min, bounds.max)
        return torch.from_numpy(integers.astype(bounds.dtype))
    form = quantized.number(dtype)
    return quantized.stored(quantized.encode(x, form), form)


def edges():
    for dtype in (torch.bfloat16, torch.float16):
        x = quantized.every_value(dtype)
        for result in (torch.qint8, torch.quint8, torch.int32, torch.float8_e4m3fn):
            yield Call(x, torch.tensor([0.3]), torch.tensor([3], dtype=torch.int8), result)
        yield Call(x, torch.tensor([0.3]), torch.tensor([0.1]), torch.quint4x2, -1, False)


def bad_calls():
    x, scales = torch.ones(4, 6), torch.ones(6)
    yield BadCall(
        Call(x.int(), scales, None, torch.qint8),
        Expect(
            """quantize: input has dtype torch.int32, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        Call(x, scales.int(), None, torch.qint8),
        Expect(
            """quantize: scales has dtype torch.int32, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        Call(x, scales, None, torch.qint8, 0),
        Expect("""quantize: scales has shape [6], but must be [4] or [1]"""),
    )
    yield BadCall(
        Call(x, scales, None, torch.qint8, 2),
        Expect("""quantize: axis is 2, but must be in [-2, 1] for a 2-d input"""),
    )
    yield BadCall(
        Call(x, scales, scales[:1], torch.qint8),
        Expect("""quantize: zero_points has shape [1], but must be [6]"""),
    )
    yield BadCall(
        Call(x, scales, None, torch.float16),
        Expect(
            """quantize: dtype is 5 (the number of torch.float16), but must be torch.int8, torch_cann_ops.hifloat8, torch.float8_e5m2, torch.float8_e4m3fn, torch.uint8 or torch.int32"""
        ),
    )
    yield BadCall(
        Call(x, scales, None, torch.quint8, 1, False),
        Expect(
            """quantize: dtype is 13 (the number of torch.quint8), but must be torch.int8, torch_cann_ops.hifloat8, torch.float8_e5m2, torch.float8_e4m3fn or torch.quint4x2"""
        ),
    )
    yield BadCall(
        Call(x, scales, None, torch.quint4x2, 1, False),
        Expect(
            """quantize: input has a last dim of 6, but that must be a multiple of 8 for int4"""
        ),
    )
    yield BadCall(
        Call(x[None], scales, None, torch.qint8, -3, False),
        Expect("""quantize: axis is -3, but must be at least -2 unless div_mode is True"""),
    )


RECORD = Twin("quantize", reference, bad_calls, edges, lacks={"gradient"})
