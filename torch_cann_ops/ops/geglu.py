from collections.abc import Iterator

import torch
from torch import Tensor

from ..meta.common import FLOAT_DTYPES
from ..meta.glu import check_geglu
from ..registry import plain_op
from ..routing import tables
from ..samples.calls import Call
from ..samples.tolerance import Tolerance
from . import _glu


def _samples() -> Iterator[Call]:
    yield from _glu.samples()
    yield Call(torch.randn(4, 32) * 2, -1, 0)
    yield Call(torch.randn(4, 32) * 2, activate_left=True)


@plain_op(
    schema=(
        "cann::geglu(Tensor input, int dim=-1, int approximate=1, bool activate_left=False) "
        "-> (Tensor, Tensor)"
    ),
    check=check_geglu,
    torch_npu_op="npu_geglu",
    cann_kernel=tables.ai_core_only(
        "aclnnGeGluV3",
        "ops-nn/activation/ge_glu_v2",
        on_310P_910B_950="float16 float32",
        on_910B_950="bfloat16",
    ),
    limits=lambda chip, input, **_: {"takes at most 8 dims": input.dim() > 8},
    card_derivative=(0,),
    dtypes=FLOAT_DTYPES,
    typical_call=Call,
    samples=_samples,
    hard_cases=_glu.hard_cases,
    tolerance=Tolerance(16, roundings=2, cancels=True),
)
def geglu(
    input: Tensor, dim: int = -1, approximate: int = 1, activate_left: bool = False
) -> tuple[Tensor, Tensor]:
    """``gelu`` of one half of ``input``, times the other half: ``torch_npu.npu_geglu``.

    It is computed in float32, or in float64 if ``input`` is, and rounded once. A float16 ``gelu``
    is also rounded before it is multiplied.

    Args:
        input: a float16, bfloat16, float32 or float64 tensor.
        dim: the dim to halve, whose length is even.
        approximate: 1 for the tanh approximation, or 0 for none.
        activate_left: whether the first half is the gate, as in :func:`swiglu`.

    Returns:
        The product, and the ``gelu``.

    Example:
        >>> geglu(torch.tensor([5.0, 3.0, 0.0, 20.0]))
        (tensor([ 0., 60.]), tensor([ 0., 20.]))
    """
    left, right = _glu.halves(input, dim)
    gate, up = (left, right) if activate_left else (right, left)
    gelu = torch.nn.functional.gelu(gate, approximate="tanh" if approximate else "none")
    # A copy, so that changing the result does not change what the backward pass needs.
    rounded = gelu.to(input.dtype, copy=gelu.requires_grad)
    factor = gelu.half() if input.dtype == torch.float16 else gelu
    return (up * factor).to(input.dtype), rounded
