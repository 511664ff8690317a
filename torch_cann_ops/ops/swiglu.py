import torch
from torch import Tensor

from ..meta.common import FLOAT_DTYPES
from ..meta.glu import check_swiglu
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples.calls import Call
from ..samples.tolerance import Tolerance
from . import _glu


def _limits(chip: Chip, input: Tensor, **_: object) -> dict[str, bool]:
    return {
        "takes no empty input": chip.architecture == "310P" and not input.numel(),
        "takes at most 8 dims": input.dim() > 8,
    }


@plain_op(
    schema="cann::swiglu(Tensor input, int dim=-1) -> Tensor",
    check=check_swiglu,
    torch_npu_op="npu_swiglu",
    cann_kernel=tables.ai_core_only(
        "aclnnSwiGlu",
        "ops-nn/activation/swi_glu",
        on_310P_910B_950="float16 float32",
        on_910B_950="bfloat16",
    ),
    limits=_limits,
    card_derivative=(0,),
    dtypes=FLOAT_DTYPES,
    typical_call=Call,
    samples=_glu.samples,
    hard_cases=_glu.hard_cases,
    tolerance=Tolerance(16),
)
def swiglu(input: Tensor, dim: int = -1) -> Tensor:
    """``silu`` of the first half of ``input``, times the second half: ``torch_npu.npu_swiglu``.

    It is computed in float32, or in float64 if ``input`` is, and rounded once.

    Args:
        input: a float16, bfloat16, float32 or float64 tensor.
        dim: the dim to halve, whose length is even.

    Example:
        >>> swiglu(torch.tensor([0.0, 20.0, 5.0, 3.0]))
        tensor([ 0., 60.])
    """
    gate, up = _glu.halves(input, dim)
    return (torch.nn.functional.silu(gate) * up).to(input.dtype)
