import torch
from expecttest import Expect

from . import quantized
from .base import BadCall, Call
from .quantized import floats
from .twin import Twin


def one_axis(
    input,
    *,
    axis=-1,
    round_mode="rint",
    dst_type=296,
    block_size=32,
    scale_alg=0,
    dst_type_max=0.0,
    max_low_bound=0.0,
):
    form = quantized.number(dst_type)
    codes, scales = quantized.by_mx_block(
        floats(input), form, axis, block_size, round_mode, scale_alg, max_low_bound
    )
    return quantized.stored(codes, form), torch.from_numpy(scales)


def dual_axis(input, **options):
    return *one_axis(input, axis=-1, **options), *one_axis(input, axis=-2, **options)


def grouped(x, group_index, *, dst_type=23, blocksize=32, unwritten=0, **options):
    ends, pieces = group_index.tolist(), []
    scales = torch.full((len(x) // 64 + len(ends), x.shape[1], 2), unwritten, dtype=torch.uint8)
    for group, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        codes, own = one_axis(x[start:end], axis=0, dst_type=dst_type, **options)
        scales[start // 64 + group :][: len(own)] = own
        pieces.append(codes)
    return torch.cat(pieces), scales


CASTS = [
    *(
        {"dst_type": form, "scale_alg": alg}
        for form in (quantized.E4M3FN, quantized.E5M2)
        for alg in (0, 1)
    ),
    *(
        {"dst_type": form, "round_mode": mode}
        for form in (quantized.E2M1, quantized.E1M2)
        for mode in ("rint", "round", "floor")
    ),
]


def one_axis_edges():
    x = quantized.hard_rows(70, torch.bfloat16)
    for options in CASTS:
        yield Call(x, **options)
        yield Call(x.T.double(), axis=0, **options)
    yield Call(x, dst_type=quantized.E5M2, scale_alg=1, max_low_bound=1e-3)
    yield Call(x, block_size=1024, scale_alg=None)
    yield Call(x[:0], axis=0)
    yield Call(x[:, :0])


def dual_axis_edges():
    x = quantized.hard_rows(70, torch.float16)
    yield from (Call(x), Call(x[:0]))


def grouped_edges():
    x = quantized.hard_rows(300, torch.bfloat16).T
    for options in CASTS[::3]:
        yield Call(
            x, torch.tensor([0, 0, 31, 64, 64, 65, 193, 300, 300], dtype=torch.int32), **options
        )
    yield Call(x[:128], torch.tensor([64, 128]))
    yield Call(x[:0], torch.tensor([0, 0]))


def one_axis_bad_calls():
    x = torch.ones(4, 6)
    yield BadCall(
        Call(x.int()),
        Expect(
            """dynamic_mx_quant: input has dtype torch.int32, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        Call(x[0, 0]),
        Expect("""dynamic_mx_quant: input has shape [], but must have 1 or more dims"""),
    )
    yield BadCall(
        Call(x[:, :5]),
        Expect(
            """dynamic_mx_quant: input has a last dim of 5, but that must be a multiple of 2 for FP4 E2M1"""
        ),
    )
    yield BadCall(
        Call(x, axis=2),
        Expect("""dynamic_mx_quant: axis is 2, but must be in [-2, 1] for a 2-d input"""),
    )
    yield BadCall(
        Call(x, dst_type=torch.int8),
        Expect(
            """dynamic_mx_quant: dst_type is int8, but must be torch.float8_e4m3fn, torch.float8_e5m2, torch_cann_ops.float4_e2m1fn_x2 or torch_npu.float4_e1m2fn_x2"""
        ),
    )
    yield BadCall(
        Call(x, dst_type=292, round_mode="floor"),
        Expect("""dynamic_mx_quant: round_mode is 'floor', but must be 'rint' for E4M3FN"""),
    )
    yield BadCall(
        Call(x, block_size=48),
        Expect(
            """dynamic_mx_quant: block_size is 48, but must be a multiple of 32, from 32 to 1024"""
        ),
    )
    yield BadCall(
        Call(x, scale_alg=1),
        Expect("""dynamic_mx_quant: scale_alg is 1, but must be 0 for FP4 E2M1"""),
    )
    yield BadCall(
        Call(x, max_low_bound=1.0),
        Expect("""dynamic_mx_quant: max_low_bound is 1.0, but must be 0 unless scale_alg is 1"""),
    )
    yield BadCall(
        Call(x, scale_alg=2),
        Expect("""dynamic_mx_quant: scale_alg is 2, but this twin implements only 0 or 1"""),
        NotImplementedError,
    )
    yield BadCall(
        Call(x, dst_type_max=7.0),
        Expect("""dynamic_mx_quant: dst_type_max is 7.0, but this twin implements only 0.0"""),
        NotImplementedError,
    )


def dual_axis_bad_calls():
    x = torch.ones(4, 6)
    yield BadCall(
        Call(x[0]),
        Expect(
            """dynamic_mx_quant_with_dual_axis: input has shape [6], but must have 2 or more dims"""
        ),
    )
    yield BadCall(
        Call(x, dst_type=290),
        Expect(
            """dynamic_mx_quant_with_dual_axis: dst_type is HiFloat8, but must be torch.float8_e4m3fn, torch.float8_e5m2, torch_cann_ops.float4_e2m1fn_x2 or torch_npu.float4_e1m2fn_x2"""
        ),
    )


def grouped_bad_calls():
    x, ends = torch.ones(4, 6), torch.tensor([1, 4])
    yield BadCall(
        Call(x[None], ends),
        Expect("""grouped_dynamic_mx_quant: x has shape [1, 4, 6], but must have 2 dims"""),
    )
    yield BadCall(
        Call(x, ends.float()),
        Expect(
            """grouped_dynamic_mx_quant: group_index has dtype torch.float32, but must be torch.int64 or torch.int32"""
        ),
    )
    yield BadCall(
        Call(x, ends[None]),
        Expect(
            """grouped_dynamic_mx_quant: group_index has shape [1, 2], but must be [G] for G >= 1 groups"""
        ),
    )
    yield BadCall(
        Call(x, ends, blocksize=64),
        Expect("""grouped_dynamic_mx_quant: blocksize is 64, but must be 32"""),
    )


def grouped_bad_values():
    x = torch.ones(4, 6)
    yield BadCall(
        Call(x, torch.tensor([-1, 4])),
        Expect(
            """grouped_dynamic_mx_quant: group_index[0] is -1, but must hold cumulative end rows, which never decrease from 0"""
        ),
    )
    yield BadCall(
        Call(x, torch.tensor([1, 3])),
        Expect(
            """grouped_dynamic_mx_quant: group_index is [1, 3], but must hold cumulative end rows, of which the last is 4"""
        ),
    )


RECORDS = [
    Twin("dynamic_mx_quant", one_axis, one_axis_bad_calls, one_axis_edges, lacks={"gradient"}),
    Twin(
        "dynamic_mx_quant_with_dual_axis",
        dual_axis,
        dual_axis_bad_calls,
        dual_axis_edges,
        lacks={"gradient"},
    ),
    Twin(
        "grouped_dynamic_mx_quant",
        grouped,
        grouped_bad_calls,
        grouped_edges,
        make_bad_values=grouped_bad_values,
        lacks={"gradient", "DTensor"},
    ),
]
