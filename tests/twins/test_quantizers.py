"""What the quantisers promise beyond their records."""

import pytest
import torch

import torch_cann_ops as cann
from tests.records import BY_NAME
from tests.records.twin import tensors_of
from tests.tensors import assert_same_bits
from torch_cann_ops.samples.calls import Call

X, ENDS = torch.ones(2, 64).half(), torch.tensor([2])
E4M3FN, INT4 = torch.float8_e4m3fn, torch.quint4x2


@pytest.mark.parametrize(
    ("name", "call", "refusing", "taking", "reason"),
    [
        ("dynamic_quant", Call(X.float()), "950", None, "only bfloat16 or float16"),
        ("dynamic_quant", Call(X, dst_type=E4M3FN), "910B", "950", "no E4M3FN"),
        ("dynamic_quant", Call(X, quant_mode="pertensor"), "910B", "950", "pertoken"),
        ("dynamic_quant", Call(X, dst_type=INT4), "310P", "910B", "no int4"),
        ("dynamic_quant", Call(X, smooth_scales=X[0]), "310P", "910B", "ignores smooth_scales"),
        ("dynamic_quant", Call(X, smooth_scales=X[0].float()), "950", None, "dtype of input"),
        ("dynamic_block_quant", Call(X, dst_type=E4M3FN), "910B", "950", "no E4M3FN"),
        ("dynamic_block_quant", Call(X, row_block_size=128), "910B", "950", "1 x 128"),
        ("dynamic_block_quant", Call(X, col_block_size=32), "950", None, "256 columns"),
        ("dynamic_mx_quant", Call(X), "910B", "950", "has no aclnnDynamicMxQuant"),
        ("dynamic_mx_quant", Call(X.float(), axis=0), "950", None, "axis of 32 or more"),
        ("dynamic_mx_quant", Call(X.float(), block_size=64), "950", None, "blocks of 32"),
        ("grouped_dynamic_mx_quant", Call(X, ENDS), "950", None, "int32"),
        ("quantize", Call(X, X[0], None, E4M3FN, -1, False), "910B", "950", "8-bit floats"),
        ("quantize", Call(X, X[0], None, INT4, -1, False), "310P", "910B", "no int4"),
        ("quantize", Call(X, X[:, 0], None, torch.qint8, -2, False), "310P", "910B", "axis -2"),
        ("dequant_swiglu_quant", Call(X, dst_type=E4M3FN), "910B", "950", "no E4M3FN"),
        ("dequant_swiglu_quant", Call(X[:, :32], group_index=ENDS), "910B", "950", "64 columns"),
    ],
)
def test_limits(name, call, refusing, taking, reason):
    BY_NAME[name].check_limit(call, refusing, taking, reason)


def test_dispatched_tokens_of_no_elements_have_scales_of_0():
    experts = torch.zeros(2, 1, dtype=torch.int32)
    rows, *_, scales = cann.moe_init_routing_v2(X[:, :0], experts, expert_num=1, quant_mode=1)
    assert rows.shape == (2, 0)
    assert scales.tolist() == [0, 0]


@pytest.mark.exhaustive
@pytest.mark.parametrize("dynamic", [False, True])
def test_inductor_writes_a_short_last_block(dynamic):
    def f(x):
        return (
            cann.dynamic_block_quant(x, col_block_size=64),
            cann.dynamic_mx_quant(x, axis=0),
            cann.dynamic_mx_quant(x, dst_type=E4M3FN, block_size=64),
            cann.fake_quant(x, E4M3FN, "mx"),
        )

    x = torch.randn(40, 70)
    got = torch.compile(f, fullgraph=True, dynamic=dynamic)(x)
    assert_same_bits(tensors_of(got), tensors_of(f(x)))


@pytest.mark.exhaustive
def test_inductor_takes_dispatched_mx_scales_as_uint8():
    def f(x, experts):
        return cann.moe_init_routing_v2(x, experts, expert_num=2, quant_mode=3)[3].view(torch.uint8)

    x, experts = torch.randn(3, 64), torch.tensor([[1], [0], [1]]).int()
    assert torch.compile(f, fullgraph=True)(x, experts).equal(f(x, experts))
