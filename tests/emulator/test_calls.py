"""The place where every call passes, and which calls wait."""

import array

import pytest
import torch
import torch.nn.functional as F

from torch_cann_ops.emulator.routes import watcher

from .recording import observed, recorded, waits_in


def test_a_call_has_its_original_arguments():
    x = torch.ones(2, 3, device="npu")
    with observed() as seen:
        x.sum(1, dtype=torch.float16)
        x.t()[0].unsqueeze(0).new_empty(4).detach() + 2
        x.cpu().sum()
    total, add, download = seen
    assert total[:2] == ("aten::sum", "dim_IntList")
    assert total.values[0] is x
    assert total.values[1:] == [[1], False, torch.float16]
    assert (add.op, add.values[1]) == ("aten::add", 2)
    assert (download.op, download.values[3]) == ("aten::_to_copy", torch.device("cpu"))


def test_ops_that_pick_a_back_end_are_one_call_each_way():
    x = torch.ones(2, 2, 4, 4, device="npu", requires_grad=True)
    grad = torch.ones(2, 2, 1, 1, device="npu")
    with observed() as seen:
        y = F.conv2d(F.scaled_dot_product_attention(x, x, x, is_causal=True), x.detach())
        y.backward(grad)
    assert [call.route(watcher.chip).op.removeprefix("aten::") for call in seen[:4]] == [
        "scaled_dot_product_attention",
        "convolution",
        "convolution_backward",
        "scaled_dot_product_attention_backward",
    ]


def test_attention_with_a_float_mask_is_the_composite():
    x = torch.ones(1, 1, 4, 4, device="npu")
    with observed() as seen:
        F.scaled_dot_product_attention(x, x, x, x)
    assert [call.op for call in seen].count("aten::bmm") == 2


def test_an_answer_is_remembered_for_calls_that_are_alike():
    x, other = torch.ones(2, 2, 2, device="npu")
    tallies = array.array("q", [0, 0])
    with observed(lambda call: 1 if call.op == "aten::mul" else None, tallies) as seen:
        for operand in (x, other, x.t(), x[:1], x.view(torch.int32)):
            for factor in (2, 2, 2.0, 3):
                operand * factor
        x.neg(), x.neg()
    assert [call.op for call in seen] == ["aten::mul"] * 12 + ["aten::neg"] * 2
    assert tallies.tolist() == [0, 20]


def test_what_is_remembered_is_bounded():
    x = torch.ones(1, device="npu")
    tallies = array.array("q", [0])
    with observed(lambda call: 0, tallies) as seen:
        for factor in (0, *range(20000), 0):
            torch._foreach_mul_([x], factor)
    assert (len(seen), tallies[0]) == (20001, 20002)


def test_an_observer_refuses_a_call_before_it_runs():
    def refuse(call):
        raise KeyError(call.op)

    x = torch.ones(1, device="npu")
    with observed(refuse), pytest.raises(KeyError, match="aten::add_"):
        x.add_(1)
    assert x.item() == 1


# Transfers are in test_parity_tensors.py.
WAITS = {
    "x.half()": 0,
    "x.to('npu', copy=True)": 0,
    "x.tolist()": 1,
    "x.nonzero()": 1,
    "x[[0, 1]]": 1,
    "x[host.long()]": 1,
    "x[x > 0]": 1,
    "x[x.long()]": 0,
    "x[x.long()] = 1.0": 0,
    "x[0].repeat_interleave(x[0].long())": 1,
    "x[0].repeat_interleave(x[0].long(), output_size=4)": 0,
    "x.histc(4, 0, 3)": 0,
    "torch._grouped_mm(x, x[None], torch.full((1,), 4, dtype=torch.int32, device='npu'))": 1,
    "torch.nn.functional.one_hot(x.long(), 2)": 0,
}


@pytest.mark.parametrize(("statement", "count"), WAITS.items(), ids=WAITS)
def test_waits(statement, count):
    host = torch.ones(4, 4)
    names = {"torch": torch, "host": host, "x": host.npu()}
    with recorded() as results:
        exec(statement, names)
    assert waits_in(results) == count
