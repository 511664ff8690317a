"""Results that are larger than the cache, in fresh memory and in memory that was used before."""

import contextlib
import itertools

import pytest
import torch

import torch_cann_ops as cann
from tests.cpu.streaming import STREAMING_OPS, cache_of
from tests.records import RECORDS
from tests.tensors import as_list
from torch_cann_ops.cli.checks import poisoned_results
from torch_cann_ops.cpu import native


@pytest.mark.parametrize("memory", [contextlib.nullcontext, poisoned_results])
@pytest.mark.parametrize("instruction_set", native.instruction_sets())
def test_large_results(instruction_set, memory, threads, monkeypatch):
    monkeypatch.setattr(native, "kernels", native.load(instruction_set))
    # Past 32 MiB, where glibc always maps new pages. Rows start and end inside cache lines.
    x = torch.rand(2**12, 2**11 + 3) + 1
    with memory(), threads(3):
        assert torch.equal(cann.div(x, x[0]), x / x[0])
        assert torch.equal(cann.broadcast_to(x[:1400], [3, -1, -1]), x[:1400].expand(3, -1, -1))
        assert all(map(torch.equal, cann.split_v(x, [3, 2048], 1), x.split([3, 2048], 1)))


@pytest.mark.parametrize("record", [r for r in RECORDS if r.name in STREAMING_OPS], ids=str)
def test_results_that_only_just_outgrow_the_cache(record, threads, monkeypatch):
    """The share that is streamed may end anywhere in a row, tile or group."""
    modules = map(native.load, native.instruction_sets())
    settings = itertools.cycle(itertools.product(modules, (1, 2, 3, 4)))
    for position, call in enumerate(itertools.islice(record.edges(), 0, None, 5)):
        expected = call(record.reference)
        tensors = [arg for arg in (*call.args, *as_list(expected)) if torch.is_tensor(arg)]
        cache_bytes = int(sum(tensor.nbytes for tensor in tensors) * (0.7 + position % 5 * 0.07))
        kernels, thread_count = next(settings)
        monkeypatch.setattr(native, "kernels", kernels)
        with threads(thread_count), cache_of(kernels, cache_bytes):
            record.check(call, call(record.op), expected)
