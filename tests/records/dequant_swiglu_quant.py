import numpy as np
import torch
from expecttest import Expect

from . import quantized
from .base import BadCall, Call
from .twin import Twin


def _of_group(operand, group, groups, per_group=False):
    values = operand.double().numpy()
    if values.ndim == 2:
        return values[group % len(values)]
    return values[group] if per_group and len(values) == groups else values


def reference(
    x,
    *,
    weight_scale=None,
    activation_scale=None,
    bias=None,
    quant_scale=None,
    quant_offset=None,
    group_index=None,
    activate_left=False,
    quant_mode=0,
    dst_type=None,
    round_mode=None,
    activate_dim=None,
    swiglu_mode=0,
    clamp_limit=7.0,
    glu_alpha=1.702,
    glu_bias=1.0,
):
    """Row by row, in float64 until the cast."""
    rows, form = x.double().flatten(0, -2).numpy(), quantized.number(dst_type)
    counts = [len(rows)] if group_index is None else group_index.tolist()
    scaled, scales = np.zeros((len(rows), x.shape[-1] // 2), np.float32), np.zeros(len(rows))
    for index, group in enumerate(np.arange(len(counts)).repeat(counts)):
        row, where = rows[index], (group, len(counts))
        if bias is not None and bias.dtype == torch.int32:
            row = row + _of_group(bias, *where)
        if x.dtype == torch.int32:
            row = row * _of_group(weight_scale, *where) * activation_scale.flatten()[index].item()
        if bias is not None and bias.dtype != torch.int32:
            row = row + _of_group(bias, *where)
        a, b = (
            row.reshape(-1, 2).T
            if swiglu_mode == 1
            else row.reshape(2, -1)[:: 1 if activate_left else -1]
        )
        if swiglu_mode:
            a, b = np.minimum(a, clamp_limit), b.clip(-clamp_limit, clamp_limit) + glu_bias
        row = a / (1 + np.exp(-a * (glu_alpha if swiglu_mode else 1))) * b
        if quant_scale is not None:
            row = row * _of_group(quant_scale, *where, per_group=True) ** (1 if quant_mode else -1)
        if quant_offset is not None:
            row = row + _of_group(quant_offset, *where, per_group=True)
        if quant_mode:
            scales[index] = abs(row).max() / quantized.LARGEST[form]
            row = row / (scales[index] or 1)
        scaled[index] = row
    codes = quantized.encode(scaled, form, {1: "round", 2: "floor"}.get(round_mode))
    y = quantized.stored(codes, form)
    return y.reshape(*x.shape[:-1], y.shape[1]), torch.from_numpy(scales).reshape(x.shape[:-1])


def result_dtypes(x, dst_type=None, **_):
    return quantized.stored(np.zeros(2, np.uint8), quantized.number(dst_type)).dtype, torch.float32


def edges():
    x = torch.randint(-99, 99, (6, 8), dtype=torch.int32)
    scales = {"weight_scale": torch.rand(3, 8) / 10, "activation_scale": torch.rand(6, 1)}
    x[1] = 0
    for counts in ([0, 2, 1], [0, 0, 0]):  # rows are left over
        yield Call(x, **scales, group_index=torch.tensor(counts), quant_mode=1)
    grouped = {**scales, "group_index": torch.tensor([2, 1, 3])}
    yield Call(
        x,
        **grouped,
        bias=x[3:],
        quant_scale=torch.rand(3, 4) / 9,
        quant_offset=torch.rand(3, 4) * 9,
    )
    yield Call(x / 9, weight_scale=torch.rand(8), quant_mode=1)
    yield Call(torch.randn(2, 8), quant_mode=1, dst_type=quantized.HIFLOAT8, round_mode=1)
    yield Call(torch.randn(2, 8), quant_mode=1, dst_type=quantized.E2M1)


def bad_calls():
    x, counts = torch.ones(4, 6, dtype=torch.int32), torch.tensor([1, 3])
    yield BadCall(
        Call(x.long()),
        Expect(
            """dequant_swiglu_quant: x has dtype torch.int64, but must be torch.int32, torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        Call(x[0]),
        Expect("""dequant_swiglu_quant: x has shape [6], but must have 2 or more dims"""),
    )
    yield BadCall(
        Call(x[:, :5]),
        Expect("""dequant_swiglu_quant: x has shape [4, 5], but its last dim must be even"""),
    )
    yield BadCall(
        Call(x, quant_mode=2),
        Expect("""dequant_swiglu_quant: quant_mode is 2, but must be 0 or 1"""),
    )
    yield BadCall(
        Call(x, swiglu_mode=3),
        Expect("""dequant_swiglu_quant: swiglu_mode is 3, but must be 0, 1 or 2"""),
    )
    yield BadCall(
        Call(x, clamp_limit=0.0),
        Expect("""dequant_swiglu_quant: clamp_limit is 0.0, but must be positive and finite"""),
    )
    yield BadCall(
        Call(x, dst_type=296),
        Expect(
            """dequant_swiglu_quant: the result has a last dim of 3, but that must be a multiple of 2 for FP4 E2M1"""
        ),
    )
    yield BadCall(
        Call(x, round_mode=2),
        Expect("""dequant_swiglu_quant: round_mode is 'floor', but must be 'rint' for int8"""),
    )
    yield BadCall(
        Call(x, weight_scale=torch.ones(3, 6), group_index=counts),
        Expect(
            """dequant_swiglu_quant: weight_scale has shape [3, 6], but must be [2, 6], [1, 6] or [6]"""
        ),
    )
    yield BadCall(
        Call(x, activation_scale=torch.ones(6)),
        Expect(
            """dequant_swiglu_quant: activation_scale has shape [6], but must be [4] or [4, 1]"""
        ),
    )
    yield BadCall(
        Call(x, quant_scale=torch.ones(6)),
        Expect(
            """dequant_swiglu_quant: quant_scale has shape [6], but must be [1, 3], [3], [1, 1] or [1]"""
        ),
    )
    yield BadCall(
        Call(x.half(), bias=torch.ones(6)),
        Expect(
            """dequant_swiglu_quant: x has dtype torch.float16, but must be torch.int32 with activation_scale or bias"""
        ),
    )
    yield BadCall(
        Call(x, quant_mode=1, quant_offset=torch.ones(1)),
        Expect(
            """dequant_swiglu_quant: quant_offset is a tensor, but must be None if quant_mode is 1"""
        ),
    )
    yield BadCall(
        Call(x, activate_dim=0),
        Expect(
            """dequant_swiglu_quant: activate_dim is 0, but this twin implements only the last dim"""
        ),
        NotImplementedError,
    )
    yield BadCall(
        Call(x, round_mode=3),
        Expect(
            """dequant_swiglu_quant: round_mode is 3, but this twin implements only None, 0, 1 or 2"""
        ),
        NotImplementedError,
    )
    yield BadCall(
        Call(x, group_index=counts[None]),
        Expect("""dequant_swiglu_quant: group_index has 2 dims, but this twin implements only 1"""),
        NotImplementedError,
    )


def bad_values():
    x = torch.ones(4, 6)
    yield BadCall(
        Call(x, group_index=torch.tensor([5, -1])),
        Expect("""dequant_swiglu_quant: group_index[1] is -1, but must not be negative"""),
    )
    yield BadCall(
        Call(x, group_index=torch.tensor([2, 4])),
        Expect(
            """dequant_swiglu_quant: group_index is [2, 4], but must hold row counts that total at most 4"""
        ),
    )


RECORD = Twin(
    "dequant_swiglu_quant",
    reference,
    bad_calls,
    edges,
    result_dtypes=result_dtypes,
    make_bad_values=bad_values,
    lacks={"gradient"},
)
