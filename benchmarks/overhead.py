"""What the package costs when there is no work to do: its import, and one call on a tiny input.

python benchmarks/overhead.py

The budget for a call is 5 times torch.argmin for argmin, and 10 times for the other ops.
"""

import argparse
import compileall
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable

import torch
import torch._dynamo  # Once it is imported, every call of a Python kernel costs more.

import torch_cann_ops

IMPORT = """
import sys, time, torch
start = time.perf_counter()
import torch_cann_ops
seconds = time.perf_counter() - start
print(seconds, *{"torch._dynamo", "torch.distributed.tensor"} & set(sys.modules))
"""


def report_import(rounds: int) -> None:
    compileall.compile_dir(torch_cann_ops.__path__[0], quiet=1)  # as an install does
    runs = [
        subprocess.check_output([sys.executable, "-c", IMPORT], text=True).split()
        for _ in range(rounds)
    ]
    milliseconds = 1e3 * statistics.median(float(run[0]) for run in runs)
    print(f"import torch_cann_ops after import torch: {milliseconds:.0f} ms (median of {rounds})")
    print(f"Dynamo or DTensor loaded: {', '.join(runs[0][1:]) or 'neither'}\n")


def tiny_calls() -> dict[str, Callable[[], object]]:
    cann, x, divisor = torch.ops.cann, torch.randn(8, 16), torch.rand(16) + 1
    sizes, dim = torch.tensor([4, 12]), torch.tensor(1)
    scale, ends = torch.ones(2), torch.tensor([3, 8])
    y, _ = cann.grouped_quant_max(x, scale, ends)
    return {
        "torch.argmin": lambda: torch.argmin(x, 1),
        "argmin": lambda: cann.argmin(x, 1),
        "broadcast_to": lambda: cann.broadcast_to(x, [2, 8, 16]),
        "split_v": lambda: cann.split_v(x, [4, 12], 1),
        "split_v_dynamic": lambda: cann.split_v_dynamic(x, sizes, 1),
        "split_v_dynamic_dim": lambda: cann.split_v_dynamic_dim(x, sizes, dim),
        "div": lambda: cann.div(x, divisor),
        "grouped_quant_max": lambda: cann.grouped_quant_max(x, scale, ends),
        "grouped_dequant": lambda: cann.grouped_dequant(y, scale, ends),
    }


def report_calls(rounds: int, number: int = 500) -> None:
    calls = tiny_calls()
    # Each round times every call, so that a change in the machine's speed reaches them all.
    timings = [
        {name: timeit.timeit(call, number=number) / number for name, call in calls.items()}
        for _ in range(rounds)
    ]
    best = {name: min(timing[name] for timing in timings) for name in calls}
    print(f"| Call on 8x16 float32 | µs (best of {rounds}) | Ratio to `torch.argmin` |")
    print("|---|---|---|")
    for name, seconds in best.items():
        print(f"| {name} | {seconds * 1e6:.1f} | {seconds / best['torch.argmin']:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time the import, and calls on a tiny input.")
    parser.add_argument("--imports", type=int, default=5, help="fresh processes to time")
    parser.add_argument("--rounds", type=int, default=40, help="timings of each call")
    options = parser.parse_args()
    report_import(options.imports)
    report_calls(options.rounds)
