"""The headline cases, each beside every peer that can do it."""

import torch

from torch_cann_ops import hifloat8

from . import peers, report
from .inputs import divisors, groups, values

BF16, F16, E4M3 = torch.bfloat16, torch.float16, torch.float8_e4m3fn
SQUARE, TOKENS = (4096, 4096), (8192, 4096)

CASES = {
    "argmin, 4096 x 4096 float32, dim 1": lambda: peers.argmin(values(SQUARE), 1),
    "argmin, 4096 x 4096 float32, dim 0": lambda: peers.argmin(values(SQUARE), 0),
    "argmin, 4096 x 4096 bfloat16, dim 1": lambda: peers.argmin(values(SQUARE, BF16), 1),
    "argmin, 2^20 x 16 float32, dim 1": lambda: peers.argmin(values((2**20, 16)), 1),
    "grouped_quant_max, 8192 x 4096 bfloat16, 64 groups, to E4M3FN": lambda: (
        peers.grouped_quant_max(values(TOKENS, BF16), *groups(8192, 64), E4M3)
    ),
    "grouped_quant_max, the same to HiFloat8 (peers: E4M3FN)": lambda: peers.grouped_quant_max(
        values(TOKENS, BF16), *groups(8192, 64), hifloat8
    ),
    "grouped_dequant, 8192 x 4096 E4M3FN, 64 groups, to bfloat16": lambda: peers.grouped_dequant(
        (values(TOKENS) * 40).to(E4M3), *groups(8192, 64), BF16
    ),
    "broadcast_to, [4096] to [4096, 4096] float32": lambda: peers.broadcast_to(
        values((4096,)), SQUARE
    ),
    "broadcast_to, [2^20, 1] to [2^20, 4] float32": lambda: peers.broadcast_to(
        values((2**20, 1)), (2**20, 4)
    ),
    "split_v, 4096 x 6144 bfloat16 into 4096, 1024, 1024 columns": lambda: peers.split_v(
        values((4096, 6144), BF16), (4096, 1024, 1024), 1
    ),
    "split_v, 2^20 x 4 float32 into 1 and 3 columns": lambda: peers.split_v(
        values((2**20, 4)), (1, 3), 1
    ),
    "div, 4096 x 2048 float16 by 64 x 512": lambda: peers.div(
        values((4096, 2048), F16), divisors((64, 512), F16)
    ),
    "argmin, 8 x 16 float32, dim 1: the cost of a call": lambda: peers.argmin(values((8, 16)), 1),
}

if __name__ == "__main__":
    results = report.run(__doc__, CASES, rounds=15)
    report.write_table(results, "headline.md")
    report.write_chart([result for result in results if result.ours > 1e-4], "headline.png")
