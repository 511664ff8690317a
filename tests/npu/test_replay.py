"""A launch is repeated only for a call that would have derived the same one."""

import itertools

import pytest
import torch

import torch_cann_ops
from tests.npu.common import check
from tests.records import BY_NAME, RECORDS, Call
from tests.tensors import random_bits
from torch_cann_ops.npu import replay

pytestmark = [pytest.mark.npu, pytest.mark.usefixtures("slow_paths_allowed")]
cann = torch.ops.cann
FRACTAL_NZ = 29


def with_new_values(call):
    x, *rest = call.args
    fresh = random_bits((x.untyped_storage().nbytes() // x.element_size(),), x.dtype)
    return Call(fresh.as_strided(x.shape, x.stride(), x.storage_offset()), *rest, **call.kwargs)


@pytest.mark.parametrize("record", [r for r in RECORDS if "grouped" not in r.name], ids=str)
def test_a_second_call_uses_its_own_tensors(record):
    kept = []  # so that no address is used twice
    for call in itertools.chain(record.samples(), map(with_new_values, record.samples())):
        kept.append(moved := call.to("npu"))
        kept.append(result := moved(record.op))
        check(record, call, result)
    assert any(replay.plans.values())


def test_views_of_one_storage_are_told_apart():
    x = torch.randn(6, 6)
    on_npu = x.npu()
    for view in (lambda t: t[:3, :3], lambda t: t[1:4, :3], lambda t: t[:3, :3].T) * 2:
        check(BY_NAME["argmin"], Call(view(x), 1), cann.argmin(view(on_npu), 1))


def test_one_tensor_as_both_operands_is_not_remembered():
    x, y = torch.full((4,), 6.0).npu(), torch.full((4,), 2.0).npu()
    assert cann.div(x, x).tolist() == [1] * 4
    assert cann.div(x, y).tolist() == [3] * 4


def test_a_slow_route_is_refused_every_time():
    x = torch.ones(4, dtype=torch.float64).npu()
    cann.argmin(x, 0)
    with torch_cann_ops.settings(slow_path="error"), pytest.raises(torch_cann_ops.SlowPathError):
        cann.argmin(x, 0)


def test_freed_storage_is_refused_after_a_good_call():
    x = torch.ones(2, 2).npu()
    cann.argmin(x, 0)
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="its storage has only 0"):
        cann.argmin(x, 0)


@pytest.mark.played_as("Ascend910B", "Ascend950")
def test_a_private_format_is_told_from_a_plain_one():
    import torch_npu

    x = torch.randn(32, 64, dtype=torch.float16)
    plain = x.npu()
    torch.npu.config.allow_internal_format = True
    try:
        private = torch_npu.npu_format_cast(plain, FRACTAL_NZ)
    finally:
        torch.npu.config.allow_internal_format = False
    assert private.untyped_storage().nbytes() == plain.untyped_storage().nbytes()
    for tensor in (plain, private):
        check(BY_NAME["argmin"], Call(x, 1), cann.argmin(tensor, 1))
