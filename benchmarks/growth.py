"""Memory beyond the inputs and results, and how it and time grow at ten times the size. Linux."""

import ctypes
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

import torch_cann_ops

from .inputs import divisors, groups, values

ROWS, COLUMNS = 8192, 4096
_M_MMAP_THRESHOLD = -3

LAYOUTS: dict[str, Callable[[int, torch.dtype], Tensor]] = {
    "contiguous": lambda rows, dtype: matrix(rows, COLUMNS, dtype),
    "permuted": lambda rows, dtype: matrix(COLUMNS, rows, dtype).T,
    "row-sliced": lambda rows, dtype: matrix(rows, COLUMNS + 64, dtype)[:, 32:-32],
}


def matrix(rows: int, columns: int, dtype: torch.dtype) -> Tensor:
    return values((rows // 64, columns), dtype).repeat(64, 1)


def calls(x: Tensor, y: Tensor) -> dict[str, Callable[[], object]]:
    tile, (scale, ends) = divisors((64, 512), x.dtype), groups(len(x), 64)
    return {
        "argmin, dim 0": lambda: torch_cann_ops.argmin(x, 0),
        "argmin, dim 1": lambda: torch_cann_ops.argmin(x, 1),
        "argmin, all": lambda: torch_cann_ops.argmin(x),
        "broadcast_to": lambda: torch_cann_ops.broadcast_to(x, [2, -1, -1]),
        "split_v": lambda: torch_cann_ops.split_v(x, [1024, -1], 1),
        "div": lambda: torch_cann_ops.div(x, tile),
        "grouped_quant_max": lambda: torch_cann_ops.grouped_quant_max(x, scale, ends),
        "grouped_dequant": lambda: torch_cann_ops.grouped_dequant(y, scale, ends),
        "dynamic_quant": lambda: torch_cann_ops.dynamic_quant(x),
        "dynamic_mx_quant": lambda: torch_cann_ops.dynamic_mx_quant(x),
    }


def _status(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024


def extra_bytes(call: Callable[[], object]) -> int:
    """The peak of resident memory during a call, less what was there before and the results."""
    libc = ctypes.CDLL(None)
    call()  # pages the code in
    # Memory that malloc has kept would hide what the call takes.
    libc.mallopt(_M_MMAP_THRESHOLD, 128 << 10)
    libc.malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    result = call()
    peak = _status("VmHWM")
    tensors = result if isinstance(result, (list, tuple)) else [result]
    return max(0, peak - before - sum(tensor.nbytes for tensor in tensors))


def seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    threads = torch.get_num_threads()
    print("| Op | Layout | KiB a thread | at 10 times the rows | Time at 10 times the rows |")
    print("|---|---|--:|--:|--:|")
    for layout, make in LAYOUTS.items():
        small, large = (
            calls(make(n, torch.float32), make(n, torch.uint8)) for n in (ROWS, 10 * ROWS)
        )
        for op in small:
            extra = [extra_bytes(size[op]) // threads // 1024 for size in (small, large)]
            growth = seconds(large[op]) / seconds(small[op])
            print(f"| {op} | {layout} | {extra[0]} | {extra[1]} | {growth:.1f} |", flush=True)


if __name__ == "__main__":
    main()
