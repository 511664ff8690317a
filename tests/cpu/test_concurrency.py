"""Python threads, forked workers, and the threads that the kernels start."""

import collections
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import torch_cann_ops
from tests.processes import run_forked
from tests.records import BY_NAME, OPAQUE, Call
from tests.tensors import assert_same_bits, random_bits


def test_many_python_threads():
    work = [(record, call) for record in OPAQUE for call in record.samples()]
    work += [(BY_NAME["argmin"], Call(torch.randn(300, 1000), dim)) for dim in (0, 1, None) * 9]
    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(lambda job: job[1](job[0].op), work))
    for (record, call), result in zip(work, results, strict=True):
        record.check(call, result)


def test_group_list_changed_during_the_call():
    x, scale = torch.randn(256, 1024), torch.tensor([1.0, 7.0])
    ends, done = torch.tensor([100, 256]), threading.Event()
    record = BY_NAME["grouped_quant_max"]
    expected = record.reference(x, scale, ends)

    def meddle():
        while not done.is_set():
            ends[0] = 2**40
            ends[0] = 100

    outcomes = collections.Counter()
    meddler = threading.Thread(target=meddle)
    meddler.start()
    try:
        while min(outcomes["refused"], outcomes["right"]) < 20 and outcomes.total() < 100_000:
            try:
                assert_same_bits(record.op(x, scale, ends), expected)
                outcomes["right"] += 1
            except RuntimeError as error:
                outcomes["refused" if "group_list[1] is 256" in str(error) else error] += 1
    finally:
        done.set()
        meddler.join()
    assert set(outcomes) == {"refused", "right"}


def test_threads_keep_their_own_dequantisation_tables(threads):
    y = random_bits((2**14, 512), torch.uint8)
    scale, ends = torch.rand(len(y)) + 0.5, torch.arange(1, len(y) + 1)
    with threads(1):
        expected = torch_cann_ops.grouped_dequant(y, scale, ends, out_dtype=torch.bfloat16)
    with threads(4):
        for _ in range(10):
            result = torch_cann_ops.grouped_dequant(y, scale, ends, out_dtype=torch.bfloat16)
            assert torch.equal(result.view(torch.int16), expected.view(torch.int16))


def argmin_of_rows(batch):
    return torch_cann_ops.argmin(batch[0], 1)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
def test_forked_data_loader_workers():
    data = torch.randn(4, 512, 512)
    expected = torch_cann_ops.argmin(data, 2)  # the parent's thread pool now exists
    loader = torch.utils.data.DataLoader(
        data, num_workers=2, collate_fn=argmin_of_rows, multiprocessing_context="fork", timeout=60
    )
    assert torch.equal(torch.stack(list(loader)), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "call",
    [
        "argmin(x)",
        "grouped_quant_max(x[None], torch.ones(1), torch.tensor([1]))",
    ],
    ids=["one long row", "one large group"],
)
def test_threads_follow_pytorch_and_small_inputs_start_none(call):
    run_forked(f"""
        import os, numpy, torch
        from torch_cann_ops import *

        def threads_started(length):
            x = torch.from_numpy(numpy.ones(length, "float32"))
            before = len(os.listdir("/proc/self/task"))
            {call}
            return len(os.listdir("/proc/self/task")) - before

        torch.set_num_threads(1)
        assert threads_started(2**22) == 0
        torch.set_num_threads(5)
        assert threads_started(2**12) == 0
        assert threads_started(2**22) == 4
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "call",
    [
        "argmin(x)",
        "broadcast_to(x[:, None], [-1, 2])",
        "split_v(x, [5, -1])",
        "split_v(x.view(2, -1), [5, -1], 1)",
        "split_v(x.view(-1, 64), [5, -1], 1)",
        "div(x, torch.ones(1))",
        "grouped_quant_max(x[None], torch.ones(1), torch.tensor([1]))",
        "grouped_dequant(x[None].view(torch.uint8), torch.ones(1), torch.tensor([1]))",
    ],
)
def test_every_thread_reads_its_part(call):
    # Linux counts a fault against the thread that is first to read a page.
    run_forked(f"""
        import mmap, pathlib, torch
        from torch_cann_ops import *

        pages = 2048
        memory = mmap.mmap(-1, pages * mmap.PAGESIZE, mmap.MAP_PRIVATE)
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        x = torch.frombuffer(memory, dtype=torch.float32)
        torch.set_num_threads(4)
        {call}
        tasks = pathlib.Path("/proc/self/task").glob("*/stat")
        faults = [int(task.read_text().rpartition(")")[2].split()[7]) for task in tasks]
        assert sum(count > 0.9 * pages / 4 for count in faults) == 4, faults
    """)
