"""What the emulated 910B leaves unwritten in the mixture-of-experts ops, and what it refuses."""

import pytest
import torch
import torch_npu

from torch_cann_ops.registry import OPS
from torch_cann_ops.routing import chips


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype, device="npu")


def indices(values):
    return torch.tensor(values, dtype=torch.int32, device="npu")


def dispatch(**options):
    options = {"expert_num": 3, "expert_tokens_num_flag": True} | options
    return torch_npu.npu_moe_init_routing_v2(ones(2, 8), indices([[2, 0], [0, 1]]), **options)


def test_rows_past_the_active_experts_are_nan_and_do_not_reach_the_sum():
    rows, index, counts, scales = dispatch(active_expert_range=[0, 2])
    assert rows.isnan().sum(1).tolist() == [0, 0, 0, 8]
    assert scales.isnan().all()
    assert counts.tolist() == [2, 3]
    weights = torch.tensor([[0.0, 1], [2, 3]], device="npu")
    for total in (
        torch_npu.npu_moe_finalize_routing(rows, None, None, None, weights, index, None, 2),
        torch_npu.npu_moe_token_unpermute(rows, index, weights),
        torch_npu.npu_moe_token_unpermute(rows, index.where(index >= 0, 3), weights),
    ):
        assert total.tolist() == [[1] * 8, [5] * 8]


def test_scales_and_counts_that_are_not_written_are_marked():
    *_, scales = dispatch(active_expert_range=[1, 3], quant_mode=1)
    assert scales.isnan().tolist() == [False, False, True, True]
    assert dispatch(expert_tokens_num_flag=False)[2].tolist() == [-1] * 3
    assert torch_npu.npu_moe_re_routing(ones(2, 8).half(), indices([[1, 1]]))[1].isnan().all()


def test_padding_is_written():
    rows, _, _, scales = dispatch(drop_pad_mode=1, expert_capacity=2, scale=ones(2))
    assert rows[..., 0].flatten().tolist() == scales.tolist() == [1, 1, 1, 0, 1, 0]


@pytest.mark.parametrize("out_flag", [True, False])
def test_the_gates_scores_and_gradient_need_out_flag(out_flag):
    x = torch.randn(2, 8, device="npu", requires_grad=True)
    weights, _, scores = torch_npu.npu_moe_gating_top_k(x, 2, norm_type=1, out_flag=out_flag)
    weights[:, 0].sum().backward()
    assert [y.isfinite().all().item() for y in (weights, scores, x.grad)] == [
        True,
        out_flag,
        out_flag,
    ]


def finalize(rows, scales, skip2=None):
    return torch_npu.npu_moe_finalize_routing(rows, None, skip2, None, scales, indices([0]), None)


REFUSED = {
    "quantises only to int8": lambda: dispatch(quant_mode=3),
    "at most 5120 experts": lambda: dispatch(expert_num=5121, expert_tokens_num_type=2),
    "at most 2048 experts": lambda: torch_npu.npu_moe_gating_top_k(ones(1, 2049), 1),
    "multiple of 32": lambda: torch_npu.npu_moe_gating_top_k(ones(1, 256), 1, group_count=128),
    "at most 1024": lambda: torch_npu.npu_moe_gating_top_k_softmax(ones(1, 1025), k=1025),
    "512 experts a token": lambda: torch_npu.npu_moe_token_permute(
        ones(1, 8), indices([[0] * 513])
    ),
    "scales in the rows' dtype": lambda: finalize(ones(1, 8).half(), ones(1, 1)),
    "skip2 only with skip1": lambda: finalize(ones(1, 8), None, ones(1, 8)),
    "only bfloat16, float16 or int8": lambda: torch_npu.npu_moe_re_routing(
        ones(1, 8), indices([[1]])
    ),
    "only idx_type=0": lambda: torch_npu.npu_moe_re_routing(
        ones(1, 8).half(), indices([[1]]), idx_type=1
    ),
}


@pytest.mark.parametrize("limit", REFUSED)
def test_a_call_beyond_a_limit_is_refused(limit):
    with pytest.raises(RuntimeError, match=limit):
        REFUSED[limit]()


def test_a_310p_returns_int32_running_sums_and_then_counts():
    twin, experts = OPS["moe_init_routing_v2"], torch.tensor([[2, 0], [0, 1]], dtype=torch.int32)
    arguments = twin.bind((torch.ones(2, 8), experts), {"expert_num": 3})
    *_, ends, counts = twin.compute(twin.definition_on(chips.named("310P")), arguments)
    assert (ends.tolist(), counts.tolist()) == ([2, 3, 4], [2, 1, 1])
    assert ends.dtype == counts.dtype == torch.int32
