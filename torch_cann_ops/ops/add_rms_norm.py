from collections.abc import Iterator

import torch
from torch import Tensor

from ..meta.add_rms_norm import check
from ..meta.common import FLOAT_DTYPES
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples.calls import Call, Case
from ..samples.tensors import LARGE, layouts, random_values
from ..samples.tolerance import Tolerance
from ._floats import widened
from ._norms import reciprocal_rms, sample_rows


def _limits(chip: Chip, x1: Tensor, **_: object) -> dict[str, bool]:
    return {"takes at most 8 dims": x1.dim() > 8}


def _normalised(
    x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float, *, rounds_early: bool
) -> tuple[Tensor, Tensor, Tensor]:
    dtype = x1.dtype
    x = widened(x1 + x2) if rounds_early and dtype == torch.float16 else widened(x1) + x2
    rstd = reciprocal_rms(x, gamma, epsilon)
    unit = (x * rstd).to(dtype) if rounds_early else x * rstd
    # Copies, so that changing a result does not change what the backward pass needs.
    return (unit * gamma).to(dtype), rstd.clone(), x.to(dtype, copy=x.requires_grad)


def _on_card(
    chip: Chip, x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    y, rstd, x = _normalised(x1, x2, gamma, epsilon, rounds_early=chip.architecture != "950")
    return y, rstd * torch.nan if chip.architecture == "310P" else rstd, x


def _samples() -> Iterator[Call]:
    for x in layouts((3, 2, 16), torch.float32):
        yield Call(x, torch.randn(3, 2, 16), torch.randn(16))
    for dtype in FLOAT_DTYPES:
        operands = sample_rows(dtype), sample_rows(dtype), random_values((40,), dtype)
        yield Call(*operands)
        yield Call(*operands, 1e-5)
    yield Call(torch.randn(3, 2, 8), torch.randn(8, 2, 3).permute(2, 1, 0), torch.randn(2, 8), 0.25)
    yield Call(torch.ones(16), -torch.ones(16), torch.randn(16))
    yield Call(torch.empty(0, 16), torch.empty(0, 16), torch.randn(16))


def _hard_cases() -> Iterator[Case]:
    for dtype in FLOAT_DTYPES:
        shapes = LARGE, LARGE, LARGE[1:]
        yield Case("large", Call(*(random_values(shape, dtype) for shape in shapes)))


@plain_op(
    schema=(
        "cann::add_rms_norm(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) "
        "-> (Tensor, Tensor, Tensor)"
    ),
    check=check,
    torch_npu_op="npu_add_rms_norm",
    cann_kernel=tables.ai_core_only(
        "aclnnAddRmsNorm",
        "ops-nn/norm/add_rms_norm",
        on_310P_910B_950="float16 float32",
        on_910B_950="bfloat16",
    ),
    limits=_limits,
    on_card=_on_card,
    dtypes=FLOAT_DTYPES,
    typical_call=lambda x: Call(x, x, x[0]),
    samples=_samples,
    hard_cases=_hard_cases,
    tolerance=Tolerance(16, roundings=4),
)
def add_rms_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6
) -> tuple[Tensor, Tensor, Tensor]:
    """:func:`rms_norm` of ``x1 + x2``, and that sum: ``torch_npu.npu_add_rms_norm``.

    It is computed in float32, or in float64 if ``x1`` is, and rounded once. Chips before the 950
    also round a float16 sum before they use it, and the normalised row before ``gamma`` scales it.

    Args:
        x1: a float16, bfloat16, float32 or float64 tensor.
        x2: in the dtype and shape of ``x1``.
        gamma: in the dtype of ``x1``. Its shape is that of a row: one or more last dims of ``x1``.
        epsilon: added to each mean square.

    Returns:
        The result; ``rstd`` as :func:`rms_norm` gives it, which a 310P leaves invalid; and the sum.

    Example:
        >>> add_rms_norm(torch.tensor([0.0, 6.0]), torch.ones(2), torch.tensor([10.0, 5.0]))
        (tensor([2., 7.]), tensor([0.2000]), tensor([1., 7.]))
    """
    return _normalised(x1, x2, gamma, epsilon, rounds_early=False)
