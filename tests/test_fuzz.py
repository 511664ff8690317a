"""Random calls: every back end agrees with the reference, and refuses what Meta refuses.

Hypothesis draws the form of a call, which is then run with several kinds of values. Each of those
runs is a case, as is a refusal. FUZZ_CASES sets how many, and FUZZ_SEED which.
"""

import itertools
import os
import re
import zlib

import pytest
import torch
from hypothesis import HealthCheck, given, seed, settings

import torch_cann_ops
from tests import strategies
from tests.npu import common as npu
from tests.records import OPAQUE
from tests.tensors import as_list, assert_same_bits
from torch_cann_ops.cpu import native

pytestmark = [pytest.mark.fuzz, pytest.mark.parametrize("record", OPAQUE, ids=str)]

CASES = int(os.environ.get("FUZZ_CASES", 2000)) // len(OPAQUE)
SEED = int(os.environ.get("FUZZ_SEED", 0))
# Drawing a form costs several times what running it does.
FILLS = strategies.FILLS * (5 if CASES > 10_000 else 1)


def fuzz(record, shapes, cases, fills, back_ends, check):
    done = 0

    def run(drawn):
        nonlocal done
        form, surely_good = drawn
        torch.manual_seed(zlib.crc32(repr(form).encode()) + SEED)
        first = strategies.filled(form, fills[0])
        try:
            described = as_list(first.to("meta", keep=record.may_stay_on_cpu)(record.op))
        except (RuntimeError, IndexError) as refusal:
            if surely_good:
                raise
            for back_end in back_ends:
                with pytest.raises(type(refusal), match=f"^{re.escape(str(refusal))}$"):
                    back_end(first)
            done += 1
            return
        for call in (first, *(strategies.filled(form, fill) for fill in fills[1:])):
            results = [as_list(back_end(call)) for back_end in back_ends]
            assert [(t.shape, t.dtype) for t in results[0]] == [
                (t.shape, t.dtype) for t in described
            ]
            check(call, results)
            done += 1

    # In rounds, because Hypothesis remembers, and slows down with, every example of a run.
    for round_number in itertools.count(SEED << 32):
        if done >= cases:
            return
        examples = min(500, (cases - done) // len(fills) + 5)
        options = settings(
            max_examples=examples,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        )
        seed(round_number)(options(given(strategies.CALLS[record.name](shapes))(run)))()


@pytest.fixture
def cpu_kernel(record, monkeypatch):
    """Makes a back end from an instruction set and a thread count."""
    monkeypatch.setattr(native, "kernels", native.kernels)

    def back_end(isa, threads):
        kernels = native.load(isa)
        monkeypatch.setattr(torch, "get_num_threads", lambda: current[0])

        def run(call):
            native.kernels, current[0] = kernels, threads
            return call(record.op)

        return run

    current = [1]
    return back_end


def agrees_with_reference(record):
    def check(call, results):
        expected = call(record.reference)
        for result in results:
            assert_same_bits(result, expected, nan_payloads=record.facts.copies_bits)

    return check


def test_small_calls_on_cpu_kernels_and_composite_form(record, cpu_kernel):
    back_ends = [cpu_kernel(isa, 1) for isa in native.instruction_sets()]
    back_ends.append(lambda call: call(record.facts.composite))
    fuzz(record, strategies.small_shapes, CASES, FILLS, back_ends, agrees_with_reference(record))


def test_large_calls_on_several_threads(record, cpu_kernel):
    pairs = zip(itertools.cycle(native.instruction_sets()), (1, 2, 3, 7))
    back_ends = [cpu_kernel(*pair) for pair in pairs]
    cases, fills = 30 + CASES // 100, [strategies.special]
    fuzz(record, strategies.large_shapes, cases, fills, back_ends, agrees_with_reference(record))


@pytest.mark.npu
def test_small_calls_on_an_npu(record):
    def check(call, results):
        npu.check(record, call, *results)

    with torch_cann_ops.settings(slow_path="allow", check_values=True):
        back_ends = [lambda call: call.to("npu")(record.op)]
        fuzz(record, strategies.small_shapes, CASES, FILLS, back_ends, check)
