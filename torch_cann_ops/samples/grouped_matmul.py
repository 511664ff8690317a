import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .calls import Call
from .products import (
    E2M1,
    E8M0,
    HIFLOAT8,
    fp4,
    fp8,
    hifloat8,
    int8,
    mx_scales,
    packed_scales,
    scales,
    typed_fp4,
)
from .tensors import random_values


def _by_rows(x: Tensor, weight: Tensor, group_list: list[Any], **options: Any) -> Call:
    options = {"split_item": 2, "group_type": 0, **options}
    return Call([x], [weight], group_list=torch.tensor(group_list), **options)


def typical_call(x: Tensor) -> Call:
    ends = x.new_empty(2, dtype=torch.int64)
    call = Call([x], [x.new_empty(2, 64, 64)], group_list=ends, split_item=2, group_type=0)
    if x.itemsize == 1:
        call.kwargs |= {"scale": [x.new_empty(2, 64, dtype=torch.float32)]}
        call.kwargs |= {"output_dtype": torch.float16}
    return call


def samples() -> Iterator[Call]:
    yield from _floats()
    yield from _int8()
    yield from _small_floats()


def _floats() -> Iterator[Call]:
    x, weight, bias = torch.randn(6, 16), torch.randn(3, 16, 8), torch.randn(3, 8)
    yield _by_rows(x, weight, [2, 2, 6], bias=[bias])
    yield _by_rows(x, torch.randn(3, 8, 16).mT, [0, 3, 2], group_list_type=1, split_item=3)
    yield _by_rows(x[:0], weight, [0, 0, 0])
    yield _by_rows(x.half(), weight.half(), [1, 3, 4], bias=[bias.half()])
    yield _by_rows(x.bfloat16(), weight.bfloat16(), [1, 3, 6], bias=[bias], tuning_config=[2])
    yield _by_rows(x, weight, [[0, 2], [2, 4], [1, 0]], group_list_type=2)
    for dtype in (torch.float32, torch.bfloat16):
        grad = random_values((6, 8), dtype)
        yield _by_rows(x.to(dtype).T, grad, [2, 0, 3], group_list_type=1, group_type=2)
    yield _by_rows(x[:0].T, torch.randn(0, 8), [0, 0], group_type=2, split_item=3)

    x, weights, biases = x.half(), [*weight.half()], [*bias.half()]
    pieces, ends = [*x.split([1, 2, 3])], torch.tensor([1, 3, 6])
    yield Call([x], weights, bias=biases, group_list=ends, split_item=3, group_type=0)
    yield Call(pieces, weights, group_list=ends, split_item=2, group_type=0)
    yield Call([x], weights, bias=biases, group_list=[1, 3, 6], split_item=1)
    yield Call(
        [x.T], [*random_values((6, 8), x.dtype).split([1, 2, 3])], group_list=ends, group_type=2
    )
    x, weights = torch.randn(2, 3, 4), [torch.randn(4, 5), torch.randn(2, 3)]
    yield Call([x, torch.randn(1, 0, 2)], weights, group_type=-1)


def _int8() -> Iterator[Call]:
    x, weight, ends = int8(6, 32), int8(3, 32, 16), [2, 2, 5]
    bias, scale = torch.randint(-9999, 9999, (3, 16), dtype=torch.int32), scales(3, 16)
    to_half = functools.partial(_by_rows, output_dtype=torch.float16)
    yield to_half(x, weight, ends, bias=[bias], scale=[scale], per_token_scale=[scales(6)])
    yield to_half(x[:0], weight, [0, 0, 0], scale=[scale], per_token_scale=[scales(0)])
    yield to_half(x, weight, ends, scale=[scale / 256], act_type=5)
    yield _by_rows(x, int8(3, 16, 32).mT, [1, 1, 6], output_dtype=torch.int32)
    packed, options = packed_scales([3, 16]), {"split_item": 2, "group_type": 0}
    yield Call([x], [*weight], scale=[*packed], group_list=torch.tensor([1, 3, 6]), **options)
    # These scales leave the weight exact in float16.
    scale, offset = 2.0 ** torch.randint(-8, -4, (3, 16)), torch.randint(-9, 9, (3, 16))
    antiquant = {"antiquant_scale": [scale.half()], "antiquant_offset": [offset.half()]}
    yield _by_rows(torch.randn(6, 32).half(), weight, ends, **antiquant)


def _small_floats() -> Iterator[Call]:
    ends, to_float = [2, 2, 5], functools.partial(_by_rows, output_dtype=torch.float32)
    by_block = {"scale": [scales(3, 2, 1)], "per_token_scale": [scales(6, 2)]}
    yield to_float(fp8(6, 136), fp8(3, 136, 4), ends, **by_block)
    by_group = {"scale": [scales(3)], "per_token_scale": [scales(3)]}
    hif8 = functools.partial(to_float, x_dtype=HIFLOAT8, weight_dtype=HIFLOAT8, **by_group)
    yield hif8(hifloat8(6, 16), hifloat8(3, 16, 4), ends)
    yield hif8(hifloat8(6, 16).T, hifloat8(6, 4), ends, group_type=2)

    scale = mx_scales(3, 4, 2).transpose(1, 2)
    mx = functools.partial(to_float, per_token_scale=[mx_scales(6, 2)], per_token_scale_dtype=E8M0)
    yield mx(
        fp8(6, 72, dtype=torch.float8_e5m2), fp8(3, 4, 72).mT, ends, scale=[scale], scale_dtype=E8M0
    )
    mx_fp4 = functools.partial(mx, weight_dtype=E2M1, output_dtype=torch.bfloat16)
    yield mx_fp4(fp8(6, 128), fp4(3, 4, 64).mT, ends, antiquant_scale=[scale])
    scale = scale.contiguous()
    for x in (fp4(6, 36), typed_fp4(6, 36)):
        yield mx_fp4(x, fp4(3, 72, 2), ends, scale=[scale], scale_dtype=E8M0, x_dtype=E2M1)
    scale, tokens = mx_scales(5, 4), mx_scales(5, 2).transpose(0, 1)
    along_k = {"scale": [scale], "per_token_scale": [tokens], "scale_dtype": E8M0, "group_type": 2}
    yield mx(fp8(140, 2).T, fp8(140, 4), [70, 70, 135], **along_k)
