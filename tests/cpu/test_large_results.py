"""Results that are larger than the cache, in fresh memory and in memory that was used before."""

import contextlib

import pytest
import torch

import torch_cann_ops as cann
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
