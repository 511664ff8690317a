import math

import numpy as np
import torch
from expecttest import Expect

from tests import casts
from tests.tensors import FLOATS, random_bits
from torch_cann_ops.samples.grouped_dequant import every_code

from . import groups
from .base import BadCall, Call, Record

DST_TYPES = {dtype: dst_type for dst_type, dtype in casts.TORCH_DTYPES.items()}


@np.errstate(all="ignore")
def reference(y, scale, group_list, *, out_dtype=None, group_list_type=0, padded=False):
    values = casts.decode(y.view(torch.uint8).numpy(), DST_TYPES[y.dtype])
    scales = groups.row_scales(y, scale, group_list, group_list_type)
    return casts.round_to(np.where(scales == 0, 0, values / scales), out_dtype or torch.float32)


def edges():
    # 3e-3 takes float16 past its range, and 100 below its normal numbers.
    scale = torch.tensor([1.0, 3e-3, 100, -0.0, -2.5, 1e-40, 1e38, math.inf, math.nan])
    ends = torch.arange(1, len(scale) + 1)
    for dtype in DST_TYPES:
        for position, call in enumerate(groups.edges(dtype, random_bits)):
            yield Call(*call.args, out_dtype=FLOATS[position % 4], **call.kwargs)
        for out_dtype in FLOATS:
            # Groups that are divided code by code, and that are long enough for a table.
            for rows in (1, 5):
                y = every_code(dtype, rows * len(scale))
                yield Call(y, scale, rows * ends, out_dtype=out_dtype)
            y = random_bits((2, 1000 + 31), dtype)
            yield Call(y, scale[1:3], ends[:2], out_dtype=out_dtype)


def bad_calls():
    y, scale, ends = torch.ones(4, 2, dtype=torch.uint8), torch.ones(2), torch.tensor([2, 4])
    yield BadCall(
        Call(y.float(), scale, ends),
        Expect(
            """grouped_dequant: y has dtype torch.float32, but must be torch.uint8, torch.float8_e5m2 or torch.float8_e4m3fn"""
        ),
    )
    yield BadCall(
        Call(y[:, 0], scale, ends),
        Expect("""grouped_dequant: y has shape [4], but must have at least 2 dims"""),
    )
    yield BadCall(
        Call(y, scale.double(), ends),
        Expect("""grouped_dequant: scale has dtype torch.float64, but must be torch.float32"""),
    )
    yield BadCall(
        Call(y, scale, ends[:1]),
        Expect("""grouped_dequant: group_list has shape [1], but must have that of scale, [2]"""),
    )
    yield BadCall(
        Call(y, scale, ends, out_dtype=torch.int32),
        Expect(
            """grouped_dequant: out_dtype is torch.int32, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        Call(y, scale, torch.tensor([2, 2])),
        Expect(
            """grouped_dequant: group_list ends at row 2, but must end at row 4, the length of dim 0. If these are row counts, pass group_list_type=1. If the rows left over are padding, pass padded=True"""
        ),
    )


RECORD = Record("grouped_dequant", reference, bad_calls, edges)
