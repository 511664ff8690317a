"""Running a function on gloo ranks over loopback."""

import datetime
import os
import sys
import time

import torch
import torch.distributed as dist

from tests.processes import START_METHOD

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def run_on_ranks(function, count, folder, timeout=300):
    """What `function(rank)` returns on each of `count` ranks. They meet in the empty `folder`."""
    deadline = time.monotonic() + timeout
    ranks = torch.multiprocessing.start_processes(
        _run, (function, count, folder), count, join=False, start_method=START_METHOD
    )
    try:
        while not ranks.join(timeout=1):
            assert time.monotonic() < deadline, f"the ranks are still running after {timeout} s"
    finally:
        for process in ranks.processes:
            process.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in range(count)]


def _run(rank, function, count, folder):
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = LOOPBACK
    store, timeout = (folder / "store").as_uri(), datetime.timedelta(minutes=2)
    dist.init_process_group("gloo", store, timeout, world_size=count, rank=rank)
    torch.save(function(rank), folder / f"{rank}.pt")
    dist.barrier()
    os._exit(0)  # on PyTorch 2.7, an orderly shutdown of the ranks can hang
