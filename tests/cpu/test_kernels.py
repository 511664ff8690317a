"""The kernels, with several thread counts, and the composite forms, at their edges."""

import pytest
import torch

from tests.records import OPAQUE


@pytest.mark.parametrize("record", OPAQUE, ids=str)
@pytest.mark.usefixtures("poisoned_memory")
def test_every_form_matches_the_reference(record, check_every_form):
    for position, call in enumerate((*record.samples(), *record.edges())):
        check_every_form(record, call, thread_count=1 + position % 3)


def test_a_broadcast_too_large_for_its_copies_to_go_in_step():
    x = torch.arange(12 << 20)  # three of these are over 256 MiB
    assert all(torch.equal(copy, x) for copy in torch.ops.cann.broadcast_to(x, [3, -1]))


def test_an_inner_broadcast_too_large_for_its_copies_to_go_in_step(threads):
    x = torch.arange(2 << 20).view(2, 1, -1)  # 33 of each are over 256 MiB
    with threads(1):
        assert torch.equal(torch.ops.cann.broadcast_to(x, [2, 33, -1]), x.expand(2, 33, -1))
