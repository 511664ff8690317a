"""The compiled kernels at their edges, on each instruction set and with several thread counts."""

import pytest

from tests.records import RECORDS


@pytest.mark.parametrize("record", RECORDS, ids=str)
@pytest.mark.usefixtures("isa", "poisoned_memory")
def test_kernel_matches_the_reference(record, threads):
    for position, call in enumerate((*record.samples(), *record.edges())):
        with threads(1 + position % 3):
            result = call(record.op)
        record.check(call, result)
