from collections.abc import Iterator

import torch
from torch import Tensor

from ..meta.common import FLOAT_DTYPES
from ..meta.rotary import check_rotary_mul
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples.calls import Call, Case
from ..samples.tensors import layouts, random_values
from ..samples.tolerance import Tolerance
from ._floats import widened
from ._rotary import embedded, sample_angles


def _limits(
    chip: Chip, input: Tensor, r1: Tensor, rotary_mode: str, rotate: Tensor | None, **_: object
) -> dict[str, bool]:
    is_910b, length = chip.architecture == "910B", input.shape[-1]
    return {
        "takes only the rotary_mode 'half' or 'interleave'": (
            is_910b and rotary_mode not in ("half", "interleave")
        ),
        "takes only input, r1 and r2 of 3 or 4 dims": not {input.dim(), r1.dim()} <= {3, 4},
        "takes a last dim of at most 896": (
            is_910b and rotary_mode == "half" and rotate is None and length > 896
        ),
        "takes a last dim of at most 1024": not is_910b and length > 1024,
    }


def _embedded(
    input: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str, rotate: Tensor | None
) -> Tensor:
    cos, sin = r1.to(input.dtype), r2.to(input.dtype)
    if rotate is None:
        return embedded(input, cos, sin, rotary_mode)
    x = widened(input)
    return (x * cos + (x @ rotate.to(x.dtype)) * sin).to(input.dtype)


def _on_card(
    chip: Chip, input: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str, rotate: Tensor | None
) -> Tensor:
    result = _embedded(input, r1, r2, rotary_mode, rotate)
    if rotate is not None and result.requires_grad:
        raise RuntimeError(
            "npu_rotary_mul: a gradient was asked for, but torch_npu's derivative ignores rotate"
        )
    return result


def _samples() -> Iterator[Call]:
    for input in layouts((2, 3, 2, 16), torch.float32):
        yield Call(input, *sample_angles((1, 3, 1, 16)))
    for dtype in FLOAT_DTYPES:
        for mode in ("half", "interleave", "quarter", "interleave-half"):
            yield Call(
                random_values((2, 2, 3, 16), dtype), *sample_angles((1, 1, 3, 16), dtype), mode
            )
    yield Call(random_values((2, 2, 3, 16), torch.bfloat16), *sample_angles((2, 1, 3, 16)))
    yield Call(torch.randn(3, 2, 6), *sample_angles((3, 1, 6)), rotary_mode="interleave")
    yield Call(torch.randn(3, 8), *sample_angles((8,)))
    yield Call(torch.empty(1, 0, 2, 8), *sample_angles((1, 0, 1, 8)))
    shift = torch.eye(16).roll(3, 1) * torch.tensor([1, -1]).repeat(8)
    yield Call(torch.randn(1, 2, 3, 16), *sample_angles((1, 1, 3, 16)), rotate=shift)


def _hard_cases() -> Iterator[Case]:
    for dtype in FLOAT_DTYPES:
        input, angles = random_values((2, 67, 3, 128), dtype), sample_angles((1, 67, 1, 128), dtype)
        for mode in ("half", "interleave"):
            yield Case(f"large, {mode}", Call(input, *angles, mode))


@plain_op(
    schema=(
        'cann::rotary_mul(Tensor input, Tensor r1, Tensor r2, str rotary_mode="half", '
        "Tensor? rotate=None) -> Tensor"
    ),
    check=check_rotary_mul,
    torch_npu_op="npu_rotary_mul",
    cann_kernel=tables.ai_core_only(
        "aclnnRotaryPositionEmbedding",
        "ops-transformer/posembedding/rotary_position_embedding",
        undocumented=("910", "310P", "310B"),  # where torch_npu compiles another op
        on_910B_950="float16 bfloat16 float32",
    ),
    limits=_limits,
    on_card=_on_card,
    card_derivative=(0,),
    dtypes=FLOAT_DTYPES,
    typical_call=lambda input: Call(*[input[None, None]] * 3),
    samples=_samples,
    hard_cases=_hard_cases,
    tolerance=Tolerance(4, roundings=2, cancels=True),
)
def rotary_mul(
    input: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str = "half", rotate: Tensor | None = None
) -> Tensor:
    """``input * r1 + rotate_half(input) * r2``, or a variant: ``torch_npu.npu_rotary_mul``.

    ``r1`` and ``r2`` are first cast to the dtype of ``input``. The rest is computed in float32, or
    in float64 if ``input`` is, and rounded once.

    Args:
        input: a float16, bfloat16, float32 or float64 tensor, whose last dim is a head.
        r1: the cosines. They have the last dim of ``input``, and broadcast to its shape.
        r2: the sines, in the shape of ``r1``.
        rotary_mode: which elements of a head are paired. ``"half"`` pairs its halves,
            ``"interleave"`` neighbours, and ``"quarter"`` the halves of each half.
            ``"interleave-half"`` moves the even elements to the front, and then pairs the halves.
        rotate: a square matrix. ``input @ rotate`` then takes the place of the mode's pairing.

    Example:
        >>> rotary_mul(torch.tensor([1.0, 2.0, 3.0, 4.0]), torch.zeros(4), torch.ones(4))
        tensor([-3., -4.,  1.,  2.])
    """
    return _embedded(input, r1, r2, rotary_mode, rotate)
