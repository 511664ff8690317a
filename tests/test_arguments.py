"""Arguments as people type them, right and wrong."""

import numpy as np
import pytest
import torch

import torch_cann_ops as cann
from tests.records import OPAQUE
from tests.transforms.calls import replace, tensor_positions

GROUPS = torch.ones(2, 2), torch.ones(1), torch.tensor([2])


@pytest.mark.parametrize("record", OPAQUE, ids=str)
@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("form", ["op", "function"])
def test_none_for_a_tensor(record, device, form):
    call = record.samples()[0].to(device, keep=record.may_stay_on_cpu)
    for position in tensor_positions(call):
        name = record.op._schema.arguments[position].name
        with pytest.raises(TypeError, match=rf"^\w+: {name} is None, but must be a tensor$"):
            replace(call, [position], [None])(getattr(record, form))


@pytest.mark.parametrize("function", [cann.grouped_quant_max, cann.grouped_fake_quant])
@pytest.mark.parametrize("dtype", [torch.uint5, torch.uint6, torch.uint7, torch.int8], ids=str)
def test_other_dtypes_are_refused_by_name_as_a_dst_type(function, dtype):
    with pytest.raises(RuntimeError, match=f"dst_type is {dtype}, but must be"):
        function(*GROUPS, dst_type=dtype)


def test_the_op_names_the_dtype_that_reached_it_as_a_number():
    for dtype in cann.formats.BY_SCALAR_TYPE.values():
        with pytest.raises(RuntimeError, match=rf"dst_type is \d+ \(the number of {dtype}\), but"):
            torch.ops.cann.grouped_quant_max(*GROUPS, dst_type=dtype)


@pytest.mark.parametrize("dim", [0, np.int64(0), torch.tensor(0)], ids=repr)
@pytest.mark.parametrize(
    "sizes", [np.array([1, 3]), np.array([1, 3], np.uint8), (1, 3), range(1, 4, 2)], ids=repr
)
def test_sizes_in_any_sequence(sizes, dim):
    pieces = cann.split_v(torch.arange(4), sizes, dim)
    assert [piece.tolist() for piece in pieces] == [[0], [1, 2, 3]]


@pytest.mark.parametrize("form", [list, torch.tensor])
@pytest.mark.parametrize("size", [1, -1])
def test_long_lists_are_shortened_in_messages(form, size):
    with pytest.raises(RuntimeError, match=rf"{size}, \.\.\., .*\(50000 entries\)") as caught:
        cann.split_v(torch.ones(4), form([size] * 50_000))
    assert len(str(caught.value)) < 200
