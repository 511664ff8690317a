"""Random calls: every back end agrees with the reference, and refuses what Meta refuses.

Each example is one form of call, run with four kinds of values. FUZZ_CASES sets the total.
"""

import os
import re
import zlib
from unittest import mock

import pytest
import torch
from hypothesis import HealthCheck, given, seed, settings

import torch_cann_ops
from tests import strategies
from tests.npu import common as npu
from tests.records import RECORDS
from tests.tensors import as_list, assert_same_bits
from torch_cann_ops import library
from torch_cann_ops.cpu import native

pytestmark = pytest.mark.fuzz

CASES = int(os.environ.get("FUZZ_CASES", 2000))
SEED = int(os.environ.get("FUZZ_SEED", 0))


def on_instruction_set(record, isa):
    kernels = native.load(isa)

    def run(call):
        with mock.patch.object(native, "kernels", kernels):
            return call(record.op)

    return run


def fuzz(record, back_ends, check):
    examples = CASES // len(RECORDS) // len(strategies.FILLS)

    @seed(SEED)
    @settings(
        max_examples=examples, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    @given(strategies.CALLS[record.name])
    def run(drawn):
        form, surely_good = drawn
        torch.manual_seed(zlib.crc32(repr(form).encode()) + SEED)
        calls = [strategies.filled(form, fill) for fill in strategies.FILLS]
        try:
            described = as_list(calls[0].to("meta", keep=record.may_stay_on_cpu)(record.op))
        except (RuntimeError, IndexError) as refusal:
            if surely_good:
                raise
            for back_end in back_ends:
                with pytest.raises(type(refusal), match=f"^{re.escape(str(refusal))}$"):
                    back_end(calls[0])
            return
        for call in calls:
            results = [as_list(back_end(call)) for back_end in back_ends]
            for result in results:
                assert [(t.shape, t.dtype) for t in result] == [
                    (t.shape, t.dtype) for t in described
                ]
            check(call, results)

    run()


@pytest.mark.parametrize("record", RECORDS, ids=str)
def test_cpu_kernels_and_composite_form(record):
    def check(call, results):
        expected = call(record.reference)
        for result in results:
            assert_same_bits(result, expected, nan_payloads=record.copies_bits)

    back_ends = [on_instruction_set(record, isa) for isa in native.instruction_sets()]
    fuzz(record, [*back_ends, lambda call: call(library.OPS[record.name].composite)], check)


@pytest.mark.npu
@pytest.mark.parametrize("record", RECORDS, ids=str)
def test_npu(record):
    with torch_cann_ops.settings(slow_path="allow", check_values=True):
        back_ends = [lambda call: call.to("npu")(record.op)]
        fuzz(record, back_ends, lambda call, results: npu.check(record, call, *results))
