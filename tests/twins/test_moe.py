"""The mixture-of-experts twins, chained as models chain them."""

import pytest
import torch

import torch_cann_ops as cann

TOKENS, EXPERTS, K = 12, 4, 2


def by_permuting(x, logits, gains):
    weights, experts, _ = cann.moe_gating_top_k_softmax(logits, k=K)
    rows, index = cann.moe_token_permute(x, experts)
    rows = rows * gains[experts.flatten().sort().values]
    return cann.moe_token_unpermute(rows, index, weights)


def with_capacity(x, logits, gains):
    weights, experts, _ = cann.moe_gating_top_k(logits, K)
    rows, index, *_ = cann.moe_init_routing_v2(
        x, experts, expert_num=EXPERTS, drop_pad_mode=1, expert_capacity=TOKENS
    )
    rows = rows * gains[:, None]
    return cann.moe_finalize_routing(rows, None, None, None, weights, index, None, 3)


def on_two_ranks(x, logits, gains):
    weights, experts, _ = cann.moe_gating_top_k(logits, K)
    total = None
    for start, end in ((0, 1), (1, EXPERTS)):
        rows, index, ends, _ = cann.moe_init_routing_v2(
            x, experts, expert_num=EXPERTS, active_expert_range=[start, end]
        )
        owners = torch.searchsorted(ends[:-1], torch.arange(TOKENS * K), right=True)
        rows = rows * gains[start + owners]
        total = cann.moe_finalize_routing(rows, total, None, None, weights, index, None, 2)
    return total


@pytest.mark.parametrize("layer", [by_permuting, with_capacity, on_two_ranks])
def test_a_layer_has_the_dense_layers_values_and_gradients(layer):
    shapes = (TOKENS, 8), (TOKENS, EXPERTS), (EXPERTS, 8)
    x, logits, gains = inputs = [torch.randn(shape).double().requires_grad_() for shape in shapes]
    scores = logits.softmax(1)
    want = x * (scores * (scores >= scores.topk(K).values[:, -1:]) @ gains)
    got, grad = layer(*inputs), torch.randn_like(x)
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs, grad) for y in (got, want)))


def test_a_weight_of_zero_has_its_gradient_unless_its_row_is_nan():
    rows, probs = torch.tensor([[3.0], [torch.nan]]), torch.zeros(1, 2, requires_grad=True)
    cann.moe_token_unpermute(rows, torch.arange(2).int(), probs).backward()
    assert probs.grad.tolist() == [[3, 0]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_a_tokens_rows_are_summed_before_they_are_rounded(dtype):
    # Multiples of 1/16, whose weighted sums float32 holds exactly.
    rows, weights = (torch.randint(-255, 256, shape) / 16 for shape in ((32, 16), (4, 8)))
    want = torch.einsum("tk,tkh->th", weights, rows.view(4, 8, 16)).to(dtype)
    rows, weights, index = rows.to(dtype), weights.to(dtype), torch.arange(32).int()
    assert torch.equal(cann.moe_token_unpermute(rows, index, weights), want)
    finalized = cann.moe_finalize_routing(rows, None, None, None, weights, index, None, 2)
    assert torch.equal(finalized, want)
