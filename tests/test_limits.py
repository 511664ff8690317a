"""Very large sizes, and memory over many calls."""

import sys

import pytest
import torch

import torch_cann_ops
from tests.processes import run_forked, run_python

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's memory accounting")
PAST_INT32 = 2**31 + 77


@on_linux
def test_results_too_large_are_refused_under_a_memory_cap():
    run_forked("""
        import resource, pytest, torch
        from torch_cann_ops import *

        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30, in_use + 2**30))
        one, ends = torch.ones(1), torch.tensor([2**20])
        huge, codes = one.expand(2**20, 2**20), one.byte().expand(2**20, 2**20)
        calls = [
            (argmin, one.expand(2**40, 2), 1),
            (broadcast_to, one, [2**40]),
            (broadcast_to, one, [2**62]),  # the bytes overflow int64
            (broadcast_to, one, [2**40, 2**40]),  # the elements do
            (broadcast_to, one.to("meta"), [2**40, 2**40]),
            (split_v, huge, [1, -1]),
            (div, huge, one),
            (grouped_quant_max, huge, one, ends),
            (grouped_dequant, codes, one, ends),
        ]
        for function, *args in calls:
            with pytest.raises(RuntimeError, match=f"^{function.__name__}: cannot allocate a"):
                function(*args)
        assert argmin(huge) == 0
    """)


@on_linux
def test_memory_stays_flat_over_many_calls():
    run_python("""
        import contextlib, itertools, resource
        from tests.records import OPAQUE

        good = [(record.op, record.samples()[2]) for record in OPAQUE]
        bad = [(record.op, record.bad_calls()[3].call) for record in OPAQUE]

        def resident_after(calls):
            for op, call in itertools.islice(itertools.cycle(good + bad), calls):
                with contextlib.suppress(RuntimeError, IndexError):
                    call(op)
            return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

        before = resident_after(5_000)
        growth = resident_after(100_000) - before
        assert growth < 2**18, growth  # 42 bytes a call from any one of them would show
    """)


@on_linux
def test_no_hidden_copy_of_the_input():
    run_python("""
        import torch
        from benchmarks.growth import LAYOUTS, calls, extra_bytes

        torch.set_num_threads(2)
        for layout, make in LAYOUTS.items():
            x = make(2048, torch.float32)
            for op, call in calls(x, make(2048, torch.uint8)).items():
                assert extra_bytes(call) < 2 * 2**20, (op, layout)
        assert extra_bytes(lambda: x.clone().sum()) > x.nbytes / 2, "a copy must show"
    """)


@pytest.mark.stress
class TestPastInt32:
    @pytest.fixture
    def x(self):
        x = torch.full((PAST_INT32,), 9, dtype=torch.uint8)
        x[-3] = 3
        return x

    def test_argmin(self, x):
        assert torch_cann_ops.argmin(x) == PAST_INT32 - 3
        assert torch_cann_ops.argmin(x[2::2]) == PAST_INT32 // 2 - 2
        assert torch_cann_ops.argmin(x[1:].view(-1, 2), 0).tolist() == [0, PAST_INT32 // 2 - 2]
        assert torch_cann_ops.argmin(x[:-1].view(2, -1).T) == PAST_INT32 - 4

    def test_broadcast_to(self, x):
        assert all(torch.equal(row, x) for row in torch_cann_ops.broadcast_to(x, [2, -1]))

    def test_split_v(self, x):
        first, rest = torch_cann_ops.split_v(x, [2**31 + 1, -1])
        assert torch.equal(first, x[: 2**31 + 1])
        assert torch.equal(rest, x[2**31 + 1 :])

    def test_div(self):
        x = torch.tensor([6.0], dtype=torch.float16).expand(PAST_INT32 + 1)
        quotient = torch_cann_ops.div(x, torch.tensor([2.0, 3.0])).view(-1, 2)
        assert quotient.amin(0).tolist() == quotient.amax(0).tolist() == [3, 2]

    def test_quantize_and_back(self):
        x = torch.ones(PAST_INT32, 1, dtype=torch.bfloat16)
        x[-1] = -3
        scale, ends = torch.tensor([2.0, 4.0]), torch.tensor([2**31 + 1, PAST_INT32])
        y, amax = torch_cann_ops.grouped_quant_max(x, scale, ends)
        assert amax.tolist() == [1, 3]
        assert y[[2**31, 2**31 + 1, -1]].float().flatten().tolist() == [2, 4, -12]
        assert torch.equal(torch_cann_ops.grouped_dequant(y, scale, ends, out_dtype=x.dtype), x)
