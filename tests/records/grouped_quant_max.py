import math

import numpy as np
import torch
from expecttest import Expect

from tests import casts
from tests.tensors import random_bits, random_values

from . import groups
from .base import BadCall, Call, Record

DTYPES = (torch.float16, torch.bfloat16, torch.float32)


@np.errstate(all="ignore")
def reference(
    x, scale, group_list, round_mode=None, dst_type=35, *, group_list_type=0, padded=False
):
    values, dst_type = casts.to_numpy(x), casts.cann_number(dst_type)
    scaled = values * groups.row_scales(x, scale, group_list, group_list_type)
    y = torch.from_numpy(casts.encode(scaled, dst_type, round_mode))
    slices = groups.row_slices(group_list, group_list_type)
    amax = np.array([np.abs(values[rows]).max(initial=0) for rows in slices])
    return y.view(casts.TORCH_DTYPES[dst_type]), torch.from_numpy(amax).to(x.dtype)


def edges():
    for dtype in DTYPES:
        for position, call in enumerate(groups.edges(dtype, random_values)):
            dst_type, round_mode = casts.MODES[position % 3]
            yield Call(*call.args, round_mode, dst_type, **call.kwargs)
        scale = torch.tensor([1.0, 0.0, -2.5, 1e-40, 1e38, math.inf, math.nan])
        for dst_type, round_mode in casts.MODES:
            x = random_bits((7, 1031), dtype)
            yield Call(x, scale, torch.arange(1, 8), round_mode, dst_type)


def bad_calls():
    x, scale, ends = torch.ones(24, 2), torch.ones(4), torch.tensor([6, 12, 18, 24])
    counts = torch.tensor([6, 6, 6, 6])
    yield BadCall(
        Call(x.double(), scale, ends),
        Expect(
            """grouped_quant_max: x has dtype torch.float64, but must be torch.float32, torch.bfloat16 or torch.float16"""
        ),
    )
    yield BadCall(
        Call(x[:, 0], scale, ends),
        Expect("""grouped_quant_max: x has shape [24], but must have at least 2 dims"""),
    )
    yield BadCall(
        Call(x, scale.half(), ends),
        Expect("""grouped_quant_max: scale has dtype torch.float16, but must be torch.float32"""),
    )
    yield BadCall(
        Call(x, scale[None], ends),
        Expect("""grouped_quant_max: scale has shape [1, 4], but must be [G] for G >= 1 groups"""),
    )
    yield BadCall(
        Call(x, scale[:0], ends[:0]),
        Expect("""grouped_quant_max: scale has shape [0], but must be [G] for G >= 1 groups"""),
    )
    yield BadCall(
        Call(x, scale, ends.float()),
        Expect(
            """grouped_quant_max: group_list has dtype torch.float32, but must be torch.int64 or torch.int32"""
        ),
    )
    yield BadCall(
        Call(x, scale, ends[1:]),
        Expect("""grouped_quant_max: group_list has shape [3], but must have that of scale, [4]"""),
    )
    yield BadCall(
        Call(x, scale, ends, dst_type=37),
        Expect(
            """grouped_quant_max: dst_type is 37, but must be torch_cann_ops.hifloat8 (34, 290), torch.float8_e5m2 (35, 291) or torch.float8_e4m3fn (36, 292)"""
        ),
    )
    yield BadCall(
        Call(x, scale, ends, "round"),
        Expect("""grouped_quant_max: round_mode is 'round', but must be 'rint' for E5M2"""),
    )
    yield BadCall(
        Call(x, scale, ends, "rint", 290),
        Expect(
            """grouped_quant_max: round_mode is 'rint', but must be 'round' or 'hybrid' for HiFloat8"""
        ),
    )
    yield BadCall(
        Call(x, scale, ends, group_list_type=2),
        Expect(
            """grouped_quant_max: group_list_type is 2, but must be 0 (cumulative end rows) or 1 (row counts)"""
        ),
    )
    yield BadCall(
        Call(x, scale, counts),
        Expect(
            """grouped_quant_max: group_list ends at row 6, but must end at row 24, the length of dim 0. If these are row counts, pass group_list_type=1. If the rows left over are padding, pass padded=True"""
        ),
    )
    yield BadCall(
        Call(x, scale, torch.tensor([9, 3, 6, 6])),
        Expect(
            """grouped_quant_max: group_list[1] is 3, but must be at least 9, as cumulative end rows never decrease. If these are row counts, pass group_list_type=1"""
        ),
    )
    yield BadCall(
        Call(x, scale, torch.tensor([-1, 3, 6, 24])),
        Expect(
            """grouped_quant_max: group_list[0] is -1, but must be at least 0, as cumulative end rows never decrease. If these are row counts, pass group_list_type=1"""
        ),
    )
    yield BadCall(
        Call(x, scale, ends + 1, padded=True),
        Expect(
            """grouped_quant_max: group_list ends at row 25, but must end at or before row 24, the length of dim 0"""
        ),
    )
    yield BadCall(
        Call(x, scale, ends, group_list_type=1),
        Expect(
            """grouped_quant_max: group_list ends at row 60, but must end at row 24, the length of dim 0. If these are cumulative end rows, pass group_list_type=0"""
        ),
    )
    yield BadCall(
        Call(x, scale, counts - 1, group_list_type=1),
        Expect(
            """grouped_quant_max: group_list ends at row 20, but must end at row 24, the length of dim 0. If the rows left over are padding, pass padded=True"""
        ),
    )
    yield BadCall(
        Call(x, scale, torch.tensor([9, -3, 9, 9]), group_list_type=1),
        Expect("""grouped_quant_max: group_list[1] is -3, but a row count must not be negative"""),
    )
    # In int64 these counts would wrap round to 24.
    wrapping = torch.tensor([2**63 - 1, 2**63 - 1, 2, 24])
    yield BadCall(
        Call(x, scale, wrapping, group_list_type=1),
        Expect(
            """grouped_quant_max: group_list ends at row 18446744073709551640, but must end at row 24, the length of dim 0. If these are cumulative end rows, pass group_list_type=0"""
        ),
    )


RECORD = Record("grouped_quant_max", reference, bad_calls, edges)
