"""The kernels, with several thread counts, and the composite forms, at their edges."""

import pytest

from tests.records import RECORDS


@pytest.mark.parametrize("record", RECORDS, ids=str)
@pytest.mark.usefixtures("poisoned_memory")
def test_every_form_matches_the_reference(record, check_every_form):
    for position, call in enumerate((*record.samples(), *record.edges())):
        check_every_form(record, call, thread_count=1 + position % 3)
