from collections.abc import Iterator

import torch
from torch import Tensor

from ..meta.common import FLOAT_DTYPES
from ..meta.rms_norm import check
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples.calls import Call, Case
from ..samples.tensors import LARGE, layouts, random_values
from ..samples.tolerance import Tolerance
from ._floats import widened
from ._norms import reciprocal_rms, sample_rows


def _limits(chip: Chip, input: Tensor, gamma: Tensor, **_: object) -> dict[str, bool]:
    is_310p = chip.architecture == "310P"
    return {
        "takes gamma only in the dtype of input": is_310p and gamma.dtype != input.dtype,
        "needs a last dim of 32 bytes or more": is_310p and input.shape[-1] * input.itemsize < 32,
        "takes at most 8 dims": input.dim() > 8,
    }


def _samples() -> Iterator[Call]:
    for input in layouts((3, 2, 16), torch.float32):
        yield Call(input, torch.randn(16))
    for gamma in layouts((2, 8), torch.float32):
        yield Call(torch.randn(1, 2, 8), gamma, 0.25)
    for dtype in FLOAT_DTYPES:
        input = sample_rows(dtype)
        yield Call(input, random_values((40,), dtype))
        yield Call(input, torch.randn(40), 1e-5)
    yield Call(torch.randn(8), torch.randn(8), 0.0)
    yield Call(torch.zeros(2, 8), torch.randn(8))
    yield Call(torch.randn(2, 1), torch.randn(1))
    yield Call(torch.empty(0, 8), torch.randn(8))
    yield Call(torch.randn(2, 1, 2, 1, 2, 1, 2, 1, 2), torch.randn(1, 2))


def _hard_cases() -> Iterator[Case]:
    for dtype in FLOAT_DTYPES:
        yield Case("large", Call(random_values(LARGE, dtype), random_values(LARGE[1:], dtype)))


@plain_op(
    schema="cann::rms_norm(Tensor input, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)",
    check=check,
    torch_npu_op="npu_rms_norm",
    cann_kernel=tables.ai_core_only(
        "aclnnRmsNorm",
        "ops-nn/norm/rms_norm",
        undocumented=("910",),
        on_310P_910B_950="float16 float32",
        on_910B_950="bfloat16",
    ),
    limits=_limits,
    card_derivative=(0,),
    dtypes=FLOAT_DTYPES,
    typical_call=lambda input: Call(input, input[0]),
    samples=_samples,
    hard_cases=_hard_cases,
    tolerance=Tolerance(16),
)
def rms_norm(input: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """Each row of ``input`` over its root mean square, times ``gamma``: ``torch_npu.npu_rms_norm``.

    It is computed in float32, or in float64 if ``input`` is, and rounded once.

    Args:
        input: a float16, bfloat16, float32 or float64 tensor.
        gamma: in the dtype of ``input``, or float32. Its shape is that of a row: one or more last
            dims of ``input``.
        epsilon: added to each mean square.

    Returns:
        The result, in the dtype of ``input``; and ``rstd``, the reciprocal of each root mean
        square, which is not rounded and keeps a row's dims with length 1.

    Example:
        >>> rms_norm(torch.tensor([[1.0, 7.0]]), torch.tensor([10.0, 5.0]))
        (tensor([[2., 7.]]), tensor([[0.2000]]))
    """
    x = widened(input)
    rstd = reciprocal_rms(x, gamma, epsilon)
    # A copy, so that changing the result does not change what the backward pass needs.
    return (x * rstd * gamma).to(input.dtype), rstd.clone()
