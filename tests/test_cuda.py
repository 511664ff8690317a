"""The composite forms on a GPU, where there is one."""

import pytest
import torch

import torch_cann_ops
from tests import casts
from tests.records import BY_NAME, OPAQUE, Call
from tests.tensors import as_list, assert_same_bits, random_bits

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
each_record = pytest.mark.parametrize("record", OPAQUE, ids=str)


def check(record, call):
    results = as_list(call.to("cuda")(record.op))
    assert all(result.is_cuda for result in results)
    record.check(call, results)


@each_record
def test_results_match_the_reference(record):
    for call in (*record.samples(), *record.edges()):
        check(record, call)


@each_record
def test_bad_calls_are_refused_in_the_same_words(record):
    with torch_cann_ops.settings(check_values=True):
        for bad in record.bad_calls():
            bad.check(record.op, "cuda")


@pytest.mark.parametrize(("dst_type", "round_mode"), casts.MODES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_casts(dtype, dst_type, round_mode):
    scale, ends = torch.tensor([1.0, 0.3]), torch.tensor([2, 4])
    call = Call(random_bits((4, 2**18), dtype), scale, ends, round_mode, dst_type)
    check(BY_NAME["grouped_quant_max"], call)


def test_delayed_scaling_matches_the_cpu_and_never_waits():
    def train(x, counts, scaling):
        for _ in range(2):
            x_hat = scaling(x, counts)
            scaling.update()
        return x_hat, scaling.scale, torch.autograd.grad(x_hat, x, x_hat.detach())[0]

    def inputs(device):
        torch.manual_seed(0)
        x = torch.randn(64, 96, dtype=torch.bfloat16).to(device).requires_grad_()
        scaling = torch_cann_ops.DelayedScaling(3, 290, group_list_type=1, padded=True)
        return x, torch.tensor([20, 0, 30], device=device), scaling.to(device)

    on_gpu = inputs("cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = train(*on_gpu)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_same_bits(results, train(*inputs("cpu")))
