from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .calls import Call
from .tensors import random_values


def _by_rows(x: Tensor, weight: Tensor, group_list: list[Any], **options: Any) -> Call:
    options = {"split_item": 2, "group_type": 0, **options}
    return Call([x], [weight], group_list=torch.tensor(group_list), **options)


def typical_call(x: Tensor) -> Call:
    ends = x.new_empty(2, dtype=torch.int64)
    return Call([x], [x.new_empty(2, 64, 64)], group_list=ends, split_item=2, group_type=0)


def samples() -> Iterator[Call]:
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
