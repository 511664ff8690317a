"""The host's cost of a launch beside torch_npu's own, on the stand-in, in each queue mode.

    python -m benchmarks.npu_launch

The stand-in checks each launch and runs no kernel, so this says nothing about speed on a device.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

from tests import standin
from torch_cann_ops.npu import replay

CALLS, ROUNDS = 500, 31


def measure() -> None:
    x = torch.ones(2, 4).npu()

    def seconds(argmin: Callable[[torch.Tensor, int], torch.Tensor]) -> float:
        start = time.perf_counter()
        for _ in range(CALLS):
            argmin(x, 1)
        torch.npu.synchronize()  # so that the queue's thread is paid for too
        return time.perf_counter() - start

    def as_if_new(x: torch.Tensor, dim: int) -> Any:
        replay.forget()
        return torch.ops.cann.argmin(x, dim)

    for name, ours in [("a layout seen before", torch.ops.cann.argmin), ("a new one", as_if_new)]:
        # Alternating, so that both see the same load.
        ratios = [seconds(ours) / seconds(torch.argmin) for _ in range(ROUNDS)]
        low, middle, high = statistics.quantiles(ratios, n=4)
        print(f"  {name}: {middle:.1f} times torch.argmin (quartiles {low:.1f} to {high:.1f})")


def main() -> None:
    if standin.is_active():
        return measure()
    if reason := standin.unavailable_reason():
        sys.exit(f"Cannot run: {reason}.")
    for queue_mode in (0, 1, 2):
        print(f"TASK_QUEUE_ENABLE={queue_mode}", flush=True)
        environment = standin.environment("Ascend910B4", queue_mode, skip_kernels=True)
        subprocess.run([sys.executable, "-m", __spec__.name], env=environment, check=True)


if __name__ == "__main__":
    main()
