import torch
from torch import Tensor

from .. import formats
from ..composite import codes, quantizers
from ..meta.common import FLOAT_DTYPES, check_tensor
from ..scaling.straight_through import straight_through
from .recipe import Granularity, Recipe


def fake_quant(
    x: Tensor,
    dst_type: int | torch.dtype,
    granularity: Granularity = "row",
    *,
    amax_target: float | None = None,
) -> Tensor:
    """``x`` after a round trip through a quantised format, with scales taken from ``x`` itself.

    The formulas are those of the Ascend 950's quantisers, in float32, on every device. Zeros come
    back as zeros, and whatever shares a scale with NaN or infinity as NaN. The gradient goes
    straight through.

    Args:
        x: a float16, bfloat16, float32 or float64 tensor. The result has its dtype.
        dst_type: ``torch.int8`` (symmetric), ``torch.float8_e4m3fn``, ``torch.float8_e5m2``,
            :data:`hifloat8` or :data:`float4_e2m1fn_x2`.
        granularity: what shares a scale. ``"tensor"``; ``"row"``, each run of the last dim;
            ``(rows, columns)``, blocks of the last two dims; or ``"mx"``, each 32 elements of the
            last dim, with a power of two. ``"mx"`` takes FP8 and FP4. A last block may be short.
        amax_target: what the largest magnitude is mapped to; not for ``"mx"``. By default it is
            the format's largest value, and 15 for HiFloat8.

    Example:
        >>> fake_quant(torch.tensor([[0.4, 2.6, -127.0], [0.0, 0.0, 0.0]]), torch.int8).tolist()
        [[0.0, 3.0, -127.0], [0.0, 0.0, 0.0]]
    """
    return round_trip(x, Recipe.checked("fake_quant", dst_type, granularity, amax_target))


def round_trip(x: Tensor, recipe: Recipe) -> Tensor:
    check_tensor("fake_quant", "x", x, FLOAT_DTYPES)
    dims = 2 if isinstance(recipe.granularity, tuple) else int(recipe.granularity != "tensor")
    if x.dim() < dims:
        raise RuntimeError(
            f"fake_quant: x has shape {[*x.shape]}, but must have at least {dims} "
            f"dim{'s' * (dims > 1)} for granularity {recipe.granularity!r}"
        )
    encoded, scale = _quantize(x.detach(), recipe)
    # int8 has a -128, and a value that is rounded up may pass the largest of its dtype.
    value = codes.decode(encoded, recipe.form).clamp(min=-recipe.form.largest) * scale
    largest = min(torch.finfo(x.dtype).max, torch.finfo(torch.float32).max)
    value = value.clamp(-largest, largest).to(x.dtype).reshape(x.shape).contiguous()
    return straight_through("fake_quant", x, value, None)


def _quantize(x: Tensor, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """The codes, and float32 scales that broadcast against them."""
    form, granularity, target = recipe
    x = x.float() if x.dtype == torch.float64 else x
    if isinstance(granularity, tuple):
        rows, columns = granularity
        encoded, scale = quantizers.by_block(x, form, rows, columns, target=target)
        scale = quantizers.spread(scale, -2, rows, x.shape[-2])
        return encoded, quantizers.spread(scale, -1, columns, x.shape[-1])
    if granularity == "mx":
        encoded, exponents = quantizers.by_mx_block(x, form)
        scale = codes.decode(exponents, formats.E8M0)
        return encoded, quantizers.spread(scale, -1, formats.MX_BLOCK, x.shape[-1])
    return quantizers.by_row(x if granularity == "row" else x.reshape(-1), form, target=target)
