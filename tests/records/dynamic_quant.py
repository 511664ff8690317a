import numpy as np
import torch
from expecttest import Expect

from . import quantized
from .base import BadCall, Call
from .quantized import floats
from .twin import Twin


@np.errstate(all="ignore")
def reference(
    input,
    *,
    smooth_scales=None,
    group_index=None,
    dst_type=None,
    quant_mode="pertoken",
    dst_type_max=0.0,
    architecture="950",
):
    x, form = floats(input), quantized.number(dst_type)
    if group_index is not None:
        counts = np.diff(group_index.numpy(), prepend=0)
        x = x * floats(smooth_scales).repeat(counts, 0).reshape(x.shape)
    elif smooth_scales is not None:
        x = x * floats(smooth_scales[:, None] if quant_mode == "perchannel" else smooth_scales)
    axis = {"pertoken": -1, "perchannel": -2, "pertensor": None}[quant_mode]
    target = dst_type_max if form == quantized.HIFLOAT8 else None
    codes, scale = quantized.by_row(x, form, architecture, target, axis)
    return quantized.stored(codes, form), torch.from_numpy(
        scale.squeeze(axis) if axis else scale.ravel()
    )


def edges():
    x = quantized.hard_rows(40, torch.bfloat16)
    for form in (
        quantized.INT8,
        quantized.INT4,
        quantized.HIFLOAT8,
        quantized.E5M2,
        quantized.E4M3FN,
    ):
        yield Call(x, dst_type=form)
        yield Call(x.double(), dst_type=form)
        yield Call(x.T, dst_type=form, quant_mode="perchannel")
        yield Call(x[:0], dst_type=form, quant_mode="pertensor")
    yield Call(x[:, :0])
    yield Call(x, dst_type_max=15.0)
    yield Call(x[:0], smooth_scales=x[:2], group_index=torch.tensor([0, 0]))


def bad_calls():
    x, ends = torch.ones(4, 6), torch.tensor([1, 4])
    yield BadCall(
        Call(x.int()),
        Expect(
            """dynamic_quant: input has dtype torch.int32, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        Call(x[0]), Expect("""dynamic_quant: input has shape [6], but must have 2 or more dims""")
    )
    yield BadCall(
        Call(x, dst_type=torch.float16),
        Expect(
            """dynamic_quant: dst_type is 5 (the number of torch.float16), but must be torch.int8, torch.quint4x2, torch_cann_ops.hifloat8, torch.float8_e5m2 or torch.float8_e4m3fn"""
        ),
    )
    yield BadCall(
        Call(x, dst_type=296),
        Expect(
            """dynamic_quant: dst_type is FP4 E2M1, but must be torch.int8, torch.quint4x2, torch_cann_ops.hifloat8, torch.float8_e5m2 or torch.float8_e4m3fn"""
        ),
    )
    yield BadCall(
        Call(x, dst_type=torch.quint4x2),
        Expect(
            """dynamic_quant: input has a last dim of 6, but that must be a multiple of 8 for int4"""
        ),
    )
    yield BadCall(
        Call(x, quant_mode="pergroup"),
        Expect(
            """dynamic_quant: quant_mode is 'pergroup', but must be 'pertoken', 'pertensor' or 'perchannel'"""
        ),
    )
    yield BadCall(
        Call(x, dst_type=290, dst_type_max=-1.0),
        Expect("""dynamic_quant: dst_type_max is -1.0, but must be in [0, 32768]"""),
    )
    yield BadCall(
        Call(x, smooth_scales=x),
        Expect("""dynamic_quant: smooth_scales has shape [4, 6], but must be [6]"""),
    )
    yield BadCall(
        Call(x, group_index=ends),
        Expect(
            """dynamic_quant: group_index is a tensor, but must be None unless smooth_scales is given and quant_mode is 'pertoken'"""
        ),
    )
    yield BadCall(
        Call(x, smooth_scales=x, group_index=ends),
        Expect("""dynamic_quant: smooth_scales has shape [4, 6], but must be [2, 6]"""),
    )
    yield BadCall(
        Call(x, smooth_scales=x[:2], group_index=ends[:0]),
        Expect("""dynamic_quant: group_index has shape [0], but must be [G] for G >= 1 groups"""),
    )


def bad_values():
    x = torch.ones(4, 6)
    yield BadCall(
        Call(x, smooth_scales=x[:3], group_index=torch.tensor([2, 1, 4])),
        Expect(
            """dynamic_quant: group_index[1] is 1, but must hold cumulative end rows, which never decrease from 0"""
        ),
    )
    yield BadCall(
        Call(x, smooth_scales=x[:2], group_index=torch.tensor([2, 2])),
        Expect(
            """dynamic_quant: group_index is [2, 2], but must hold cumulative end rows, of which the last is 4"""
        ),
    )


RECORD = Twin(
    "dynamic_quant", reference, bad_calls, edges, make_bad_values=bad_values, lacks={"gradient"}
)
