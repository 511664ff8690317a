"""Ordinary torch ops on npu tensors reach the stand-in, and agree with the CPU."""

import pytest
import torch

from tests import standin

pytestmark = [
    pytest.mark.standin,
    pytest.mark.filterwarnings("ignore:Cannot create tensor with internal format"),
    pytest.mark.skipif(not standin.is_active(), reason="needs `python -m tests.standin`"),
]

# Expressions of the float32 tensors x and y, the int32 tensors i and j, and the mask m.
EXPRESSIONS = [
    "x.to(torch.float16), i.to(torch.uint8), m.to(torch.int32), i.float()",
    "x.clone(), x.t().contiguous(), x[:, ::2], x[0].expand(2, 4).contiguous()",
    "x.new_empty(3, 4).copy_(i[0]), x.new_empty(2).fill_(3), x.new_empty(2).fill_(x[0, 0])",
    "x.new_zeros(2), x.new_ones(2), i.new_full((2,), 7), x.clone().zero_(), torch.zeros_like(m)",
    "torch.arange(5, device=x.device), torch.arange(1, 9, 2, dtype=i.dtype, device=x.device)",
    "x + y, x + 2, i + 0.5, x.add(y, alpha=2), x - y, x - 2, 2 - x, torch.rsub(x, y), -x",
    "x * y, x * 2, x * i, x / y, x / 2, i / j, 2 / y, x.abs(), i.abs(), x.sigmoid()",
    "i // j, i // 4, i.div(j, rounding_mode='trunc'), i.div(4, rounding_mode='floor')",
    "x.clone().add_(y).sub_(1).mul_(y).mul_(2).div_(y).div_(2).neg_().abs_().sigmoid_(),",
    "i & j, i & 5, i | j, i | 5, i ^ j, i ^ 5, ~i, m & ~m, m | m, m ^ m",
    "i.clone().bitwise_and_(j).bitwise_or_(8).bitwise_xor_(3).floor_divide_(2).bitwise_not_(),",
    "m.logical_and(i), m.logical_or(i), m.logical_xor(i), m.logical_not(), m.any(), m.all(1)",
    "x == y, x != y, x < y, x <= y, x > y, x >= y, i == 1, i != 1, i < 1, i <= 1, i > 1, i >= 1",
    "x.isnan(), x.isfinite(), x.isinf()",
    "x.where(m, y), torch.where(m, i, 3), x.masked_fill(m, 9), x.masked_fill(m, y[0, 0])",
    "x.clamp(-1, 1), x.clamp(max=1), x.clamp(min=y), i.clamp_min(0), i.clamp_max(j)",
    "i.clone().clamp_(-3, 3).clamp_min_(-2).clamp_max_(2), x.maximum(y), i.minimum(j)",
    "x.amax(1), x.amin((0, 1), True), x.amax(), x.max(), x.min(), x.argmin(), x.argmin(0)",
    "x.sum(), x.sum(0, True), m.sum(1, dtype=torch.int32), i.cumsum(1), i.cumsum(0, dtype=i.dtype)",
    "torch.cat([x, y], 1), torch.constant_pad_nd(x, (1, 2), 5), x.index_select(1, j[0] // 4)",
    "x.mean(), x.mean(1), x.argmax(1), torch.stack([x, y]), i % 4, i % j, torch.tensor(x.equal(y))",
    "torch.autograd.grad((x.requires_grad_().sigmoid() / y).sum(), x)",
    "x.repeat(2, 1, 3), torch.tensor(x[1, 1].item()), torch.tensor(i.tolist())",
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_matches_cpu(expression):
    i = torch.arange(-6, 6, dtype=torch.int32).view(3, 4)
    operands = {"x": i / 2, "y": i.flip(0) + 0.25, "i": i, "j": i.abs() + 1, "m": i % 3 == 0}
    actual = eval(expression, {"torch": torch}, {k: v.npu() for k, v in operands.items()})
    expected = eval(expression, {"torch": torch}, operands)
    torch.testing.assert_close([result.cpu() for result in actual], expected)


@pytest.mark.played_as("Ascend910B", "Ascend950")
@pytest.mark.parametrize("dims", [1, 2])
def test_rms_norm_and_its_gradient(dims):
    x, grad = torch.randn(2, 2, 3, 16)
    gamma = torch.randn(x.shape[-dims:])
    inputs = x.requires_grad_(), gamma.requires_grad_()
    expected = torch.nn.functional.rms_norm(x, gamma.shape, gamma, 0.25)
    actual, _ = torch.ops.npu.npu_rms_norm(x.npu(), gamma.npu(), 0.25)
    torch.testing.assert_close(actual.cpu(), expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual, inputs, grad.npu()), torch.autograd.grad(expected, inputs, grad)
    )


def test_a_python_int_widens_some_ops_before_the_950():
    i = torch.ones(2, dtype=torch.int32).npu()
    with standin.record() as widened:
        _ = i // 2, i & 2, i < 2, i <= 2, i > 2, i >= 2
    with standin.record() as kept:
        _ = i + 2, i - 2, i * 2, i == 2, i | 2, i.clamp(max=2), i // i, i & i, i < i
    is_950 = standin.soc().startswith("Ascend950")
    assert [launch.widens for launch in widened.launches] == [not is_950] * 6
    assert [launch.widens for launch in kept.launches] == [False] * 9


def test_missing_function_is_a_recoverable_error():
    x = torch.zeros(2).npu()
    with pytest.raises(RuntimeError, match=r"stand-in lacks|aclnnErf"):
        x.erf()
    assert (x + 1).tolist() == [1, 1]
