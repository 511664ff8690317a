import torch
from torch import Tensor

from .. import formats
from ..composite import codes, quantizers
from ..meta.common import FLOAT_DTYPES
from ..meta.dynamic_block_quant import check, format_of
from ..meta.quantized import target_of
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples import quantizers as samples
from ..samples.calls import Call
from ..samples.tolerance import EXACT


def _limits(
    chip: Chip,
    dst_type: int,
    row_block_size: int,
    col_block_size: int,
    dst_type_max: float,
    **_: object,
) -> dict[str, bool]:
    form = format_of(dst_type)
    if chip.architecture != "950":
        return {
            f"has no {form.name}": form != formats.INT8,
            "has only blocks of 1 x 128": row_block_size != 1 or col_block_size not in (1, 128),
        }
    return {
        "has only blocks of 1, 64, 128, 256 or 512 rows": row_block_size
        not in (1, 64, 128, 256, 512),
        "has only blocks of 64, 128, 192 or 256 columns": col_block_size not in (64, 128, 192, 256),
        "takes dst_type_max only as 0, 15, 56, 224 or 32768": (
            form == formats.HIFLOAT8 and dst_type_max not in (0, 15, 56, 224, 32768)
        ),
    }


def _quantize(
    architecture: str,
    x: Tensor,
    min_scale: float,
    round_mode: str,
    dst_type: int | torch.dtype,
    row_block_size: int,
    col_block_size: int,
    dst_type_max: float,
) -> tuple[Tensor, Tensor]:
    form, block = format_of(dst_type), (row_block_size, col_block_size)
    target = target_of(form, dst_type_max)
    y, scale = quantizers.by_block(
        x, form, *block, architecture, target=target, min_scale=min_scale, round_mode=round_mode
    )
    return codes.pack(y, form), scale


@plain_op(
    schema='cann::dynamic_block_quant(Tensor x, *, float min_scale=0., str round_mode="rint", '
    "int dst_type=1, int row_block_size=1, int col_block_size=128, float dst_type_max=0.) "
    "-> (Tensor y, Tensor scale)",
    check=check,
    torch_npu_op="npu_dynamic_block_quant",
    cann_kernel=tables.ai_core_only(
        "aclnnDynamicBlockQuantV2",
        "ops-nn/quant/dynamic_block_quant",
        on_910B_950="float16 bfloat16",
        on_950="float32",
    ),
    lacks={"round_mode": ("round",)},
    limits=_limits,
    on_card=lambda chip, **arguments: _quantize(chip.architecture, **arguments),
    dtypes=FLOAT_DTYPES,
    typical_call=Call,
    samples=samples.dynamic_block_quant,
    hard_cases=samples.dynamic_block_quant_hard_cases,
    tolerance=EXACT,
)
def dynamic_block_quant(
    x: Tensor,
    *,
    min_scale: float = 0.0,
    round_mode: str = "rint",
    dst_type: int | torch.dtype = 1,
    row_block_size: int = 1,
    col_block_size: int = 128,
    dst_type_max: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Quantise with a scale for each block of a matrix: ``torch_npu.npu_dynamic_block_quant``.

    In float32, ``scale = amax / largest`` and the codes are those of ``x / scale``. That is the
    950's formula; an emulated 910B multiplies by ``(1 / amax) * 127``. No gradient flows.

    Args:
        x: a float matrix, or a batch of them.
        min_scale: if positive, no finite scale exceeds ``1 / min_scale``.
        round_mode: ``"round"`` for HiFloat8, and otherwise ``"rint"``.
        dst_type: ``torch.int8`` (the default), ``torch.float8_e4m3fn``, ``torch.float8_e5m2`` or
            ``hifloat8``; or torch_npu's number for one.
        row_block_size: the rows of a block. The last may have fewer.
        col_block_size: likewise its columns.
        dst_type_max: as in :func:`dynamic_quant`.

    Returns:
        The codes, as uint8 for HiFloat8; and a float32 scale for each block.

    Example:
        >>> dynamic_block_quant(torch.tensor([[1.0, 127.0, 254.0]]), col_block_size=2)
        (tensor([[  1, 127, 127]], dtype=torch.int8), tensor([[1., 2.]]))
    """
    block = row_block_size, col_block_size
    return _quantize("950", x, min_scale, round_mode, dst_type, *block, dst_type_max)
