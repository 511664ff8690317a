import torch
from expecttest import Expect

from torch_cann_ops.samples.products import (
    fp4,
    fp8,
    hifloat8,
    int8,
    mx_scales,
    packed_scales,
    scales,
)

from . import products
from .base import BadCall, Call
from .products import array
from .twin import Twin


def reference(x1, x2, scale, *, pertoken_scale=None, output_dtype=torch.int8, **options):
    """In float64, unrounded, unless the result is an integer."""
    a, b = (
        products.values(x1, options.get("x1_dtype")),
        products.values(x2, options.get("x2_dtype")),
    )
    bias, offset = array(options.get("bias")), array(options.get("offset"))
    is_float32, scale, tokens = scale.dtype == torch.float32, array(scale), array(pertoken_scale)
    if scale.ndim == 1:
        is_plain_bfloat16 = x1.dtype == torch.int8 and output_dtype == torch.bfloat16
        packed = is_float32 and tokens is None and not is_plain_bfloat16
        tokens = None if tokens is None else tokens[:, None]
        y = products.finish(a @ b, output_dtype, bias, scale, tokens, offset, packed)
        return torch.from_numpy(y)
    if is_float32:
        m, n, k = options["group_sizes"]
        a, b = a * products.spread(tokens, a.shape, m, k), b * products.spread(scale, b.shape, k, n)
    else:
        a = a * products.mx_scales(tokens.swapaxes(0, 1), a.shape[-1]).T
        b = b * products.mx_scales(scale, a.shape[-1])
    return torch.from_numpy(products.finish(a @ b, output_dtype, bias))


def result_dtypes(*_, output_dtype=torch.int8, **__):
    return [output_dtype]


def mx(x1, x2, scale, tokens, **options):
    names = {"scale_dtype": torch.float8_e8m0fnu, "pertoken_scale_dtype": 293}
    return Call(x1, x2, scale, pertoken_scale=tokens, output_dtype=torch.float32, **names | options)


def edges():
    half, single = {"output_dtype": torch.float16}, {"output_dtype": torch.float32}
    lowest = torch.full((1, 70_001), -128, dtype=torch.int8)
    yield Call(lowest, lowest.T + torch.eye(70_001, 1).char(), scales(1), output_dtype=torch.int32)
    yield Call(int8(2, 1, 3, 8), int8(4, 8, 5), scales(5), pertoken_scale=scales(3), **half)
    yield Call(int8(3, 0), int8(0, 5), scales(5), bias=torch.randn(5), **half)
    yield Call(int8(3, 8), int8(8, 5), packed_scales([5]).view(torch.uint64), **half)
    yield Call(int8(3, 8), int8(8, 5), scales(5).view(torch.int32).long(), **single)
    yield Call(fp8(8, 3).T, fp8(8, 5), scales(1), pertoken_scale=scales(1), **single)
    yield Call(
        hifloat8(3, 8).char(), hifloat8(8, 5), scales(5), x1_dtype=290, x2_dtype=290, **single
    )
    blocks = {"pertoken_scale": scales(2, 2, 3), "group_sizes": [4, 2, 3], **single}
    yield Call(int8(2, 5, 7), int8(7, 3), scales(3, 2), bias=torch.randn(3), **blocks)
    yield mx(fp8(0, 64), fp8(64, 2), mx_scales(1, 2), mx_scales(0, 1))
    yield mx(fp8(2, 3, 64), fp8(64, 2), mx_scales(1, 2).view(torch.float8_e8m0fnu), mx_scales(3, 1))
    yield mx(fp4(64, 2).T, fp4(64, 3), mx_scales(1, 6), mx_scales(4, 1), x1_dtype=297, x2_dtype=296)
    yield mx(fp4(1, 32), fp4(1, 32).T, mx_scales(1, 1), mx_scales(1, 1), x1_dtype=296, x2_dtype=296)

    # The smallest scale meets the largest, and NaN spoils one column but not the block after K.
    tokens = torch.tensor([[[0, 255]]], dtype=torch.uint8)
    scale = torch.tensor([[[254, 255], [255, 0], [250, 9]]], dtype=torch.uint8)
    yield mx(fp8(1, 32), (torch.rand(32, 3) + 0.5).to(torch.float8_e5m2), scale, tokens)


def bad_calls():
    x1, x2, scale = int8(2, 64), int8(64, 4), torch.ones(4)
    a, b, half = fp8(2, 64), fp8(64, 4), {"output_dtype": torch.float16}
    yield BadCall(
        Call(x1, x2, scale.half(), **half),
        Expect(
            """quant_matmul: scale has dtype torch.float16, but must be torch.float32, torch.bfloat16, torch.float64, torch.int64, torch.uint64 or torch.float8_e8m0fnu"""
        ),
    )
    yield BadCall(
        Call(x1.float(), x2, scale),
        Expect("""quant_matmul: x1 has dtype torch.float32, but must be quantised"""),
    )
    yield BadCall(
        Call(x1.byte(), x2, scale),
        Expect(
            """quant_matmul: x1 has dtype torch.uint8, which is no operand's format. If it holds HiFloat8 or FP4, say so in x1_dtype"""
        ),
    )
    yield BadCall(
        Call(x1, x2, scale, x1_dtype=293),
        Expect(
            """quant_matmul: x1_dtype is E8M0, but must be torch.int8, torch.float8_e4m3fn, torch.float8_e5m2, torch_cann_ops.hifloat8, torch_cann_ops.float4_e2m1fn_x2 or torch_npu.float4_e1m2fn_x2"""
        ),
    )
    yield BadCall(
        Call(x1, b, scale),
        Expect("""quant_matmul: x2 holds E4M3FN, but must hold int8 to be multiplied with int8"""),
    )
    yield BadCall(
        Call(x1, x2.T, scale),
        Expect(
            """quant_matmul: x1 and x2 hold values of shapes [2, 64] and [4, 64], but must hold [..., M, K] and [..., K, N], whose leading dims broadcast"""
        ),
    )
    yield BadCall(
        Call(int8(2, 2, 64), int8(3, 64, 4), scale),
        Expect(
            """quant_matmul: x1 and x2 hold values of shapes [2, 2, 64] and [3, 64, 4], but must hold [..., M, K] and [..., K, N], whose leading dims broadcast"""
        ),
    )
    yield BadCall(
        Call(x1, x2, scale[:, None]),
        Expect(
            """quant_matmul: scale has shape [4, 1], but must have [4] or [1], for each column of x2 or for all"""
        ),
    )
    yield BadCall(
        Call(x1, x2, scale, pertoken_scale=scale, **half),
        Expect(
            """quant_matmul: pertoken_scale has shape [4], but must have [2] or [1], for each row of x1 or for all"""
        ),
    )
    yield BadCall(
        Call(x1, x2, scale, pertoken_scale=scale[:2]),
        Expect(
            """quant_matmul: pertoken_scale needs a float output_dtype, but that is torch.int8"""
        ),
    )
    yield BadCall(
        Call(x1, x2, scale, bias=scale[:2], **half),
        Expect(
            """quant_matmul: bias has shape [2], but must have [4] or [1, 4], an entry for each column of x2"""
        ),
    )
    yield BadCall(
        Call(x1, x2, scale, bias=scale),
        Expect("""quant_matmul: bias has dtype torch.float32, but must be torch.int32"""),
    )
    yield BadCall(
        Call(x1, x2, scale, offset=scale, **half),
        Expect("""quant_matmul: offset needs an output_dtype of int8, but that is torch.float16"""),
    )
    yield BadCall(
        Call(x1, x2, scale, group_sizes=[1, 1, 32]),
        Expect("""quant_matmul: group_sizes is [1, 1, 32], but the scales have no blocks"""),
    )
    yield BadCall(
        Call(a, b, scale),
        Expect(
            """quant_matmul: output_dtype is torch.int8, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64 here"""
        ),
    )
    yield BadCall(
        Call(a, b, scales(3, 1), pertoken_scale=scales(2, 3), **half),
        Expect("""quant_matmul: group_sizes must give the size of the 3 blocks in a dim of 64"""),
    )
    scale, tokens = mx_scales(1, 4), mx_scales(2, 1)
    yield BadCall(
        mx(a, b, scale, tokens, scale_dtype=None),
        Expect("""quant_matmul: scale is uint8, which needs scale_dtype=torch.float8_e8m0fnu"""),
    )
    yield BadCall(
        mx(a, b, scale, None),
        Expect(
            """quant_matmul: pertoken_scale and the weight's scale must both be E8M0, or neither"""
        ),
    )
    yield BadCall(
        mx(a, b, scale.transpose(0, 1), tokens),
        Expect(
            """quant_matmul: scale has shape [4, 1, 2], but must have [1, 4, 2], for blocks of [M, N, K] = [1, 1, 32]"""
        ),
    )
    yield BadCall(
        mx(a, b, scale, tokens, group_sizes=[1, 1, 64]),
        Expect("""quant_matmul: group_sizes is [1, 1, 64], but must be [1, 1, 32] for MX"""),
    )
    yield BadCall(
        mx(x1, x2, scale, tokens),
        Expect(
            """quant_matmul: pertoken_scale is E8M0, which needs operands in E4M3FN, E5M2 or FP4"""
        ),
    )
    yield BadCall(
        Call(x1.int(), x2.int(), scales(4)),
        Expect("""quant_matmul: x1 holds 4-bit codes in int32, which this twin lacks"""),
        NotImplementedError,
    )
    yield BadCall(
        Call(x1, x2, scales(4), y_scale=scales(4)),
        Expect("""quant_matmul: y_scale is a tensor, but this twin implements only None"""),
        NotImplementedError,
    )


RECORD = Twin(
    "quant_matmul", reference, bad_calls, edges, result_dtypes, lacks=("gradient", "DTensor")
)
