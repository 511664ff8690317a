from collections.abc import Iterator

import torch
from torch import Tensor

from ..meta.common import FLOAT_DTYPES
from ..meta.rotary import check_apply_rotary_pos_emb
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples.calls import Call, Case
from ..samples.tensors import random_values
from ..samples.tolerance import Tolerance
from ._rotary import embedded, rotated, sample_angles

_UNIFIED_BUFFER_BYTES = 192 * 1024  # of a 910B


def _limits(
    chip: Chip, query: Tensor, key: Tensor, cos: Tensor, layout: str, **_: object
) -> dict[str, bool]:
    is_910b, heads = chip.architecture == "910B", 1 if layout == "BNSD" else -2
    # The least that any tiling holds: one token twice as it is, and twice as it is computed.
    token = (query.shape[heads] + key.shape[heads]) * query.shape[-1]
    computed = 2 if query.dtype == torch.float16 else 4
    return {
        "takes no empty query or key": not (query.numel() and key.numel()),
        "needs the heads of one token's query and key to fit the unified buffer": (
            is_910b and 2 * token * (query.itemsize + computed) > _UNIFIED_BUFFER_BYTES
        ),
        "needs cos and sin for every token of query": (
            is_910b and cos.numel() * query.shape[heads] != query.numel()
        ),
    }


def _on_card(
    chip: Chip, query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, layout: str, rotary_mode: str
) -> tuple[Tensor, Tensor]:
    in_float16 = query.dtype == torch.float16 and chip.architecture != "950"
    embed = rotated if in_float16 else embedded
    results = embed(query, cos, sin, rotary_mode), embed(key, cos, sin, rotary_mode)
    # The kernel works in place. Its schema does not say so, and so capture would not undo this.
    if not (query.is_meta or (hasattr(torch, "npu") and torch.npu.is_current_stream_capturing())):
        query.copy_(results[0])
        key.copy_(results[1])
    return results


def _call(
    query: tuple[int, ...], heads: int, dtype: torch.dtype = torch.float32, **options: str
) -> Call:
    key, angles = ((*query[:heads], count, *query[heads + 1 :]) for count in (2, 1))
    operands = random_values(query, dtype), random_values(key, dtype)
    return Call(*operands, *sample_angles(angles, dtype), **options)


def _samples() -> Iterator[Call]:
    for dtype in FLOAT_DTYPES:
        yield _call((2, 3, 4, 128), 2, dtype)
    yield _call((1, 2, 3, 128), 2, layout="BSH")
    yield _call((3, 4, 64), 1, torch.bfloat16, layout="TND")
    # A slice of a fused projection, and transposed heads.
    query, key = torch.randn(1, 3, 2, 256)[..., :128], torch.randn(1, 2, 3, 128).transpose(1, 2)
    yield Call(query, key, *sample_angles((1, 3, 1, 128)))
    # These are for the CPU alone, which float64 ensures: which chips take them is not known.
    yield _call((3, 2, 4, 8), 2, torch.float64, layout="SBND", rotary_mode="interleave")
    yield _call((2, 4, 3, 8), 1, torch.float64, layout="BNSD", rotary_mode="quarter")
    yield _call((0, 4, 8), 1, layout="TND")


def _hard_cases() -> Iterator[Case]:
    for dtype in FLOAT_DTYPES:
        yield Case("large", _call((2, 67, 6, 128), 2, dtype))


@plain_op(
    schema=(
        "cann::apply_rotary_pos_emb(Tensor query, Tensor key, Tensor cos, Tensor sin, "
        'str layout="BSND", str rotary_mode="half") -> (Tensor, Tensor)'
    ),
    check=check_apply_rotary_pos_emb,
    torch_npu_op="npu_apply_rotary_pos_emb",
    cann_kernel=tables.ai_core_only(
        "aclnnApplyRotaryPosEmbV2",
        "ops-transformer/posembedding/apply_rotary_pos_emb",
        undocumented=("910",),
        on_310P_910B_950="float16 float32",
        on_910B_950="bfloat16",
    ),
    limits=_limits,
    on_card=_on_card,
    dtypes=FLOAT_DTYPES,
    typical_call=lambda query: Call(*[query[None, :, None]] * 4),
    samples=_samples,
    hard_cases=_hard_cases,
    tolerance=Tolerance(4, roundings=2, cancels=True),
)
def apply_rotary_pos_emb(
    query: Tensor,
    key: Tensor,
    cos: Tensor,
    sin: Tensor,
    layout: str = "BSND",
    rotary_mode: str = "half",
) -> tuple[Tensor, Tensor]:
    """:func:`rotary_mul` of a query and a key at once: ``torch_npu.npu_apply_rotary_pos_emb``.

    **An NPU, real or emulated, also overwrites** ``query`` **and** ``key`` **with the results**,
    which the schema does not declare. Other devices leave them alone, so use only the results.

    It is computed in float32, or in float64 if ``query`` is, and rounded once. Chips before the
    950 compute float16 in float16.

    Args:
        query: a float16, bfloat16, float32 or float64 tensor.
        key: like ``query``, but for its number of heads.
        cos: like ``query``, with one head.
        sin: like ``cos``.
        layout: ``"BSND"``, ``"SBND"``, ``"BNSD"`` or ``"TND"``. ``"BSH"`` means ``"BSND"``.
        rotary_mode: ``"half"``, ``"interleave"`` or ``"quarter"``.

    Example:
        >>> x, one = torch.tensor([[[1.0, 2.0]]]), torch.ones(1, 1, 2)
        >>> apply_rotary_pos_emb(x, 10 * x, 0 * one, one, "TND")
        (tensor([[[-2.,  1.]]]), tensor([[[-20.,  10.]]]))
    """
    return embedded(query, cos, sin, rotary_mode), embedded(key, cos, sin, rotary_mode)
