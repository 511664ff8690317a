import torch
from torch import Tensor

from .. import formats
from ..composite import codes
from ..formats import Format
from ..meta.common import FLOAT_DTYPES
from ..meta.quantize import check, result_type, scaled_dim
from ..registry import plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples import quantizers as samples
from ..samples.calls import Call
from ..samples.tolerance import EXACT


def _limits(
    chip: Chip,
    input: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    dtype: int,
    axis: int,
    div_mode: bool,
) -> dict[str, bool]:
    form, is_310p = result_type(dtype, div_mode), chip.architecture == "310P"
    offsets = [] if zero_points is None else [zero_points.dtype]
    operands = {scales.dtype, *offsets}
    float_offsets = (
        {torch.float16} if chip.architecture == "950" else {torch.float16, torch.float32}
    )
    return {
        "has no 8-bit floats": chip.architecture != "950" and form in formats.FLOAT8,
        "has no int4": is_310p and form == formats.INT4,
        "has no axis -2 without div_mode": is_310p and not div_mode and axis == -2,
        "takes only PyTorch's dtypes and hifloat8 in div_mode": (
            div_mode and isinstance(dtype, int) and dtype >= 256 and dtype != formats.hifloat8
        ),
        "takes bfloat16 scales or zero_points in div_mode only if all tensors are bfloat16": (
            div_mode and torch.bfloat16 in operands and len({input.dtype, *operands}) > 1
        ),
        "does not take zero_points of this dtype in div_mode": (
            div_mode and not float_offsets.isdisjoint(offsets)
        ),
        "takes no float64": torch.float64 in operands,
        "takes at most 8 dims": input.dim() > 8,
    }


@plain_op(
    schema="cann::quantize(Tensor input, Tensor scales, Tensor? zero_points, int dtype, "
    "int axis=1, bool div_mode=True) -> Tensor",
    check=check,
    torch_npu_op="npu_quantize",
    # Without div_mode it is aclnnAscendQuantV3, which takes the same dtypes.
    cann_kernel=tables.ai_core_only(
        "aclnnQuantize",
        "ops-nn/quant/quantize",
        undocumented=("910",),
        on_310P_910B_950="float16 float32",
        on_910B_950="bfloat16",
    ),
    limits=_limits,
    dtypes=FLOAT_DTYPES,
    typical_call=lambda input: Call(input, input[0], None, 1),
    samples=samples.quantize,
    tolerance=EXACT,
)
def quantize(
    input: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    dtype: int | torch.dtype,
    axis: int = 1,
    div_mode: bool = True,
) -> Tensor:
    """Quantise with given scales: ``torch_npu.npu_quantize``.

    The codes are those of ``input / scales + zero_points`` in float32, rounded once and saturated.
    NaN becomes 0. No gradient flows.

    Args:
        input: a float tensor.
        scales: one, or one for each index along ``axis``.
        zero_points: of the same shape, or None.
        dtype: ``torch.qint8``, ``torch.float8_e4m3fn``, ``torch.float8_e5m2`` or ``hifloat8``. With
            ``div_mode`` also ``torch.quint8`` or ``torch.int32``; and without it,
            ``torch.quint4x2``.
        axis: without ``div_mode``, every value but -2 means the last dim, as in torch_npu.
        div_mode: if false, ``scales`` multiplies.

    Returns:
        The codes, as a plain tensor: uint8 for HiFloat8, and eight to an int32 for int4.

    Example:
        >>> quantize(torch.tensor([[5.0, 300.0]]), torch.tensor([2.0]), None, torch.qint8)
        tensor([[  2, 127]], dtype=torch.int8)
    """
    dim = scaled_dim(input, scales, axis, div_mode)

    def along_dim(operand: Tensor) -> Tensor:
        return operand.detach().float().reshape(operand.numel(), *[1] * (-dim - 1))

    x = input.detach().float()
    x = x / along_dim(scales) if div_mode else x * along_dim(scales)
    if zero_points is not None:
        x = x + along_dim(zero_points)
    form = result_type(dtype, div_mode)
    if isinstance(form, Format):
        return codes.pack(codes.encode(x, form), form)
    bounds = torch.iinfo(form)  # float32 does not hold the largest int32
    return codes.to_integers(x.double(), bounds.min, bounds.max).to(form)
