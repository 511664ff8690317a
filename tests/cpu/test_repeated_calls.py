"""Each call is checked afresh, and leaves nothing behind."""

import tracemalloc

import pytest
import torch

from tests.records import BY_NAME, Call

cann = torch.ops.cann


def test_calls_keep_no_memory():
    x = torch.ones(600)
    cann.split_v(x, [600])
    tracemalloc.start()
    try:
        for pieces in range(500, 520):
            cann.split_v(x, [1] * pieces + [-1])
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 200_000  # Python's free lists; the shapes of those pieces are several times that


@pytest.mark.parametrize(
    "view",
    [lambda x: x, lambda x: x[2], lambda x: x[1:, 1:], lambda x: x.T[::2], lambda x: x[2, 4]],
    ids=["whole", "row", "corner", "strided", "0-d"],
)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float64], ids=str)
def test_storage_that_shrinks_by_a_byte_after_a_good_call_is_refused(view, dtype):
    x = view(torch.ones(3, 5, dtype=dtype))
    cann.argmin(x)
    need = x.untyped_storage().nbytes()
    x.untyped_storage().resize_(need - 1)
    with pytest.raises(RuntimeError, match=f"x needs {need} bytes, but its storage has only"):
        cann.argmin(x)


def test_freed_storage_is_refused_in_any_operand():
    x, divisor = torch.ones(4), torch.ones(2)
    cann.div(x, divisor)
    divisor.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="divisor needs 8 bytes"):
        cann.div(x, divisor)


@pytest.mark.parametrize(
    ("name", "x"),
    [("grouped_quant_max", torch.randn(6, 4)), ("grouped_dequant", torch.ones(6, 4).byte())],
)
def test_groups_are_read_on_every_call(name, x):
    record, scale = BY_NAME[name], torch.tensor([1.0, 8.0])
    for ends in ([2, 6], [5, 6]):
        call = Call(x, scale, torch.tensor(ends))
        record.check(call, call(record.op))
    with pytest.raises(RuntimeError, match="group_list ends at row 7"):
        record.op(x, scale, torch.tensor([2, 7]))
