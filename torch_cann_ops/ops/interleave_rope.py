from collections.abc import Iterator

import torch
from torch import Tensor

from ..meta.common import FLOAT_DTYPES
from ..meta.rotary import check_interleave_rope
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples.calls import Call, Case
from ..samples.tensors import layouts, random_values
from ..samples.tolerance import Tolerance
from ._rotary import embedded, sample_angles


def _limits(chip: Chip, x: Tensor, cos: Tensor, **_: object) -> dict[str, bool]:
    return {
        "takes only x, cos and sin of 4 dims": not x.dim() == cos.dim() == 4,
        "takes only a last dim of 64": x.shape[-1] != 64,
        "needs cos and sin with the batch size of x, and one head": cos.shape[:2] != (len(x), 1),
    }


def _samples() -> Iterator[Call]:
    for dtype in FLOAT_DTYPES:
        yield Call(random_values((2, 2, 3, 64), dtype), *sample_angles((2, 1, 3, 64), dtype))
    for x in layouts((2, 2, 2, 64), torch.float16):
        yield Call(x, *sample_angles((2, 1, 1, 64), torch.float16))
    yield Call(torch.randn(3, 6), *sample_angles((6,)))


def _hard_cases() -> Iterator[Case]:
    for dtype in (torch.float16, torch.bfloat16):
        x = random_values((3, 5, 67, 64), dtype)
        yield Case("large", Call(x, *sample_angles((3, 1, 67, 64), dtype)))


@plain_op(
    schema="cann::interleave_rope(Tensor x, Tensor cos, Tensor sin) -> Tensor",
    check=check_interleave_rope,
    torch_npu_op="npu_interleave_rope",
    cann_kernel=tables.ai_core_only(
        "aclnnInterleaveRope",
        "ops-transformer/posembedding/interleave_rope",
        undocumented=("950",),
        on_910B="float16 bfloat16",
    ),
    limits=_limits,
    dtypes=FLOAT_DTYPES,
    typical_call=lambda x: Call(*[x[None, None]] * 3),
    samples=_samples,
    hard_cases=_hard_cases,
    tolerance=Tolerance(4, cancels=True),
)
def interleave_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """DeepSeek's rotary embedding: ``torch_npu.npu_interleave_rope``.

    The even elements of each head move to its first half and the odd ones to its second, and stay
    there. Then it is ``x * cos + rotate_half(x) * sin``, computed in float32, or in float64 if
    ``x`` is, and rounded once.

    Args:
        x: a float16, bfloat16, float32 or float64 tensor. A chip takes (batch, heads, tokens, 64).
        cos: has the dtype and last dim of ``x``, and broadcasts to its shape.
        sin: like ``cos``.

    Example:
        >>> interleave_rope(torch.tensor([1.0, 2.0, 3.0, 4.0]), torch.ones(4), torch.zeros(4))
        tensor([1., 3., 2., 4.])
    """
    return embedded(x, cos, sin, "interleave-half")
