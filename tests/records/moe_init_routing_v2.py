import itertools
import math

import numpy as np
import torch
from expecttest import Expect

from torch_cann_ops.samples.moe_init_routing_v2 import routed

from . import quantized
from .base import BadCall, Call
from .moe import int32, stacked
from .quantized import E2M1, E4M3FN, E5M2, HIFLOAT8, INT8, LARGEST, encode, f32, stored
from .twin import Twin

FORMATS = {
    **dict.fromkeys((0, 1), INT8),
    **dict.fromkeys((2, 4, 11, 14, 16), E5M2),
    **dict.fromkeys((3, 5, 12, 15, 17), E4M3FN),
    **dict.fromkeys((6, 7, 8), HIFLOAT8),
}


def fp8_scale(amax, mode, dtype):
    largest = LARGEST[FORMATS[mode]]
    if mode in (11, 12):
        return amax / f32(largest)
    if mode in (2, 3, 16, 17) and dtype == torch.float16:
        amax = (amax.view(np.uint32) >> 16 << 16).view(f32)
    amax = np.maximum(amax, f32(1e-4 if mode >= 14 else 0))
    power = 2 ** np.ceil(np.log2(amax.astype(np.float64) / largest)).clip(min=-126)
    return np.where(amax == 0, 0, np.where(np.isfinite(amax), power, np.nan)).astype(f32)


def fp8_blocks(x, mode, dtype):
    block = 32 if mode in (2, 3, 16, 17) else 128
    count = math.ceil(x.shape[1] / block)
    scales = np.zeros((len(x), count if mode in (4, 5, 14, 15) else count + count % 2), f32)
    for column in range(count):
        part = x[:, column * block :][:, :block]
        scales[:, column] = fp8_scale(abs(part).max(1), mode, dtype)
        part /= scales[:, column, None]
    if block == 32:
        return x, torch.from_numpy((scales.view(np.uint32) >> 23 & 255).astype("B")).view(
            torch.float8_e8m0fnu
        )
    scales = torch.from_numpy(scales)
    return x, scales.unflatten(1, (-1, 2)) if mode in (11, 12) else scales


@np.errstate(all="ignore")
def quantize(rows, mode, factor, offset):
    x, scales, round_mode = quantized.floats(rows).copy(), torch.zeros(len(rows)), None
    if mode == 9:
        codes, scales = quantized.by_mx_block(x, E2M1)
        return stored(codes, E2M1), torch.from_numpy(scales)
    if mode == 0:
        x = (x.astype("e") * factor.numpy().astype("e") + offset.numpy().astype("e")).astype(f32)
    elif mode in (1, 7) and factor is not None:
        x *= factor.numpy()
    if mode in (1, 8):
        scales = abs(x).max(1) / f32(LARGEST[FORMATS[mode]])
        x, scales = x / scales[:, None], torch.from_numpy(scales)
    if mode == 1:
        nearest = x.astype("e")
        truncated = np.where(abs(nearest) > abs(x), np.nextafter(nearest, np.float16(0)), nearest)
        x, round_mode = truncated.astype(f32), "round"
    if FORMATS[mode] in (E5M2, E4M3FN):
        x, scales = fp8_blocks(x, mode, rows.dtype)
    return stored(encode(x, FORMATS[mode], round_mode), FORMATS[mode]), scales


def reference(x, expert_idx, *, expert_num, scale=None, quant_mode=-1, **options):
    chosen, k = expert_idx.flatten().tolist(), expert_idx.shape[1]
    start, end = options.get("active_expert_range", (0, expert_num))
    queues = {e: [p for p, own in enumerate(chosen) if own == e] for e in range(start, end)}
    capacity = options.get("drop_pad_mode") and options["expert_capacity"]
    if capacity:
        slots = [p for queue in queues.values() for p in (queue + [None] * capacity)[:capacity]]
    else:
        slots = [*itertools.chain(*queues.values()), *[None] * len(chosen)][: len(chosen)]
    row_of = {pair: row for row, pair in enumerate(slots)}
    index = [row_of.get(pair, -1) for pair in range(len(chosen))]
    if options.get("row_idx_type"):
        index = sorted(range(len(chosen)), key=lambda p: chosen[p] if chosen[p] >= start else 1e9)
    if not capacity and options.get("active_num", 0) > 0:
        slots = slots[: options["active_num"]]

    pairs = [pair for pair in slots if pair is not None]
    tokens = [pair // k for pair in pairs]
    rows, scales = stacked(x, tokens), torch.zeros(len(pairs))
    if quant_mode == 1 and scale is not None and len(scale) > 1:
        scale = stacked(scale, [chosen[pair] - start for pair in pairs])
    if quant_mode >= 0:
        rows, scales = quantize(rows, quant_mode, scale, options.get("offset"))
    elif scale is not None:
        scales = stacked(scale.view(torch.uint8) if scale.dim() == 3 else scale, tokens)

    def with_gaps(filled):
        result = torch.zeros(len(slots), *filled.shape[1:], dtype=filled.dtype)
        for pair, row in zip(pairs, filled, strict=True):
            result[row_of[pair]] = row
        return result

    counts = [len(queue) for queue in queues.values()]
    busy = [(expert, len(queue)) for expert, queue in queues.items() if queue]
    tables = [*itertools.accumulate(counts)], counts, (busy + [(0, 0)] * expert_num)[:expert_num]
    rows = with_gaps(rows).view(expert_num, capacity, -1) if capacity else with_gaps(rows)
    table = torch.tensor(tables[1 if capacity else options.get("expert_tokens_num_type", 0)])
    return rows, int32(index), table, with_gaps(scales)


def edges():
    x, some = torch.randn(9, 40), {"active_expert_range": [2, 7]}
    yield routed(x[:2], 16, expert_tokens_num_type=2, row_idx_type=1, **some)
    yield routed(x, 8, quant_mode=1, scale=torch.randn(5, 40), **some)
    yield routed(x, 8, scale=torch.rand(9), active_num=3, **some)
    yield Call(x[:2], int32([[-1, 1], [2, 1]]), expert_num=2)
    yield Call(x[:2], int32([[0], [0]]), expert_num=2, active_expert_range=[1, 2])
    yield routed(x, drop_pad_mode=1, expert_capacity=4, expert_tokens_num_type=0)
    yield routed(torch.randn(256, 8), k=1, quant_mode=1)  # some scales are not amax * (1 / 127)
    extremes = torch.randn(5, 160).bfloat16()
    extremes[0], extremes[1] = 0, 1e-38
    extremes[2, 0], extremes[3, 130], extremes[4, 33] = math.nan, -math.inf, 3e38
    for mode in (1, 2, 3, 4, 5, 6, 8, 9, 11, 12, 14, 15, 16, 17):
        yield routed(extremes, 4, 4, quant_mode=mode, active_expert_range=[1, 3])
        yield routed(extremes[:0], quant_mode=mode)
    for dtype, mode in itertools.product((torch.float16, torch.bfloat16), (1, 2, 3, 5, 9)):
        yield routed(quantized.every_value(dtype).roll(7).view(-1, 256), k=1, quant_mode=mode)


def changed(x=None, expert_idx=None, **options):
    x = torch.ones(2, 8) if x is None else x
    expert_idx = int32([[0, 1], [2, 3]]) if expert_idx is None else expert_idx
    return Call(x, expert_idx, **{"expert_num": 4} | options)


def bad_calls():
    one, padded = torch.ones(1), {"drop_pad_mode": 1, "expert_tokens_num_type": 1}
    yield BadCall(
        changed(torch.ones(1, 2, 8)),
        Expect("""moe_init_routing_v2: x has shape [1, 2, 8], but must have [tokens, hidden]"""),
    )
    yield BadCall(
        changed(expert_idx=torch.ones(2, 2).long()),
        Expect(
            """moe_init_routing_v2: expert_idx has dtype torch.int64, but must be torch.int32"""
        ),
    )
    yield BadCall(
        changed(expert_idx=int32([[0, 1]])),
        Expect("""moe_init_routing_v2: expert_idx has shape [1, 2], but must have [2, k]"""),
    )
    yield BadCall(
        changed(expert_num=-1),
        Expect("""moe_init_routing_v2: expert_num is -1, but must be at least 1"""),
    )
    yield BadCall(
        changed(active_num=-2),
        Expect("""moe_init_routing_v2: active_num is -2, but must be at least -1"""),
    )
    yield BadCall(
        changed(active_expert_range=[0, 5]),
        Expect(
            """moe_init_routing_v2: active_expert_range[1] is 5, but must be from 1 to 4, which is expert_num"""
        ),
    )
    yield BadCall(
        changed(active_expert_range=[2, 2]),
        Expect(
            """moe_init_routing_v2: active_expert_range[0] is 2, but must be from 0 to 1, the last active expert"""
        ),
    )
    yield BadCall(
        changed(expert_tokens_num_type=3),
        Expect("""moe_init_routing_v2: expert_tokens_num_type is 3, but must be 0, 1 or 2"""),
    )
    yield BadCall(
        changed(**padded),
        Expect(
            """moe_init_routing_v2: with drop_pad_mode=1, expert_capacity is -1, but must be over 0"""
        ),
    )
    yield BadCall(
        changed(**padded, expert_capacity=1, row_idx_type=1),
        Expect("""moe_init_routing_v2: with drop_pad_mode=1, row_idx_type is 1, but must be 0"""),
    )
    yield BadCall(
        changed(**padded, active_expert_range=[0, 2]),
        Expect(
            """moe_init_routing_v2: with drop_pad_mode=1, active_expert_range is [0, 2], but must be [0, 4]"""
        ),
    )
    yield BadCall(
        changed(scale=one),
        Expect("""moe_init_routing_v2: scale has shape [1], but must have [2]"""),
    )
    yield BadCall(
        changed(offset=one),
        Expect("""moe_init_routing_v2: with an offset, quant_mode is -1, but must be 0"""),
    )
    yield BadCall(
        changed(x_dtype=290),
        Expect("""moe_init_routing_v2: x_dtype is HiFloat8, but x has dtype torch.float32"""),
    )
    yield BadCall(
        changed(torch.ones(2, 8).to(torch.float8_e5m2), scale=one),
        Expect(
            """moe_init_routing_v2: scale has dtype torch.float32, but must be torch.float8_e8m0fnu or torch.uint8"""
        ),
    )
    yield BadCall(
        changed(torch.ones(2, 8).char(), quant_mode=1),
        Expect(
            """moe_init_routing_v2: x has dtype torch.int8, but must be torch.float32, torch.bfloat16, torch.float16 or torch.float64"""
        ),
    )
    yield BadCall(
        changed(quant_mode=0, scale=one),
        Expect("""moe_init_routing_v2: offset is None, but quant_mode=0 needs one"""),
    )
    yield BadCall(
        changed(quant_mode=1, scale=torch.ones(2, 8)),
        Expect("""moe_init_routing_v2: scale has shape [2, 8], but must have [4, 8]"""),
    )
    yield BadCall(
        changed(quant_mode=1, x_dtype=285),
        Expect("""moe_init_routing_v2: x_dtype is int4, but only quant_mode=13 takes that"""),
    )
    yield BadCall(
        changed(torch.ones(2, 7), quant_mode=9),
        Expect(
            """moe_init_routing_v2: x has a last dim of 7, but that must be a multiple of 2 for FP4 E2M1"""
        ),
    )
    yield BadCall(
        changed(quant_mode=10),
        Expect(
            """moe_init_routing_v2: quant_mode is 10, but must be -1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 14, 15, 16 or 17"""
        ),
    )
    yield BadCall(
        changed(quant_mode=13),
        Expect("""moe_init_routing_v2: quant_mode is 13, but this twin does not implement int4"""),
        NotImplementedError,
    )


def bad_values():
    yield BadCall(
        changed(expert_idx=int32([[0, 1], [5, 3]])),
        Expect("""moe_init_routing_v2: expert_idx[1, 0] is 5, but must be from -1 to expert_num"""),
    )
    yield BadCall(
        changed(expert_idx=int32([[0, -2], [2, 3]])),
        Expect(
            """moe_init_routing_v2: expert_idx[0, 1] is -2, but must be from -1 to expert_num"""
        ),
    )


def wrong_in_torch_npu_meta(call):
    """It makes unwritten scales 0-d, and gives E8M0 where the kernel's side allocates uint8."""
    mode = call.kwargs.get("quant_mode", -1)
    is_mx = mode == 9 or call.kwargs.get("scale", call.args[0]).dim() == 3
    return [3] if is_mx or mode in (0, 6, 7) else []


RECORD = Twin(
    "moe_init_routing_v2",
    reference,
    bad_calls,
    edges,
    make_bad_values=bad_values,
    wrong_in_torch_npu_meta=wrong_in_torch_npu_meta,
    lacks=["DTensor"],
)
