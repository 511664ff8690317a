"""The round trip through an 8-bit format, for training."""

import torch
from torch import Tensor

from .._torch_private import func_transforms_active
from ..ops.grouped_dequant import grouped_dequant
from ..ops.grouped_quant_max import grouped_quant_max
from .straight_through import straight_through


def grouped_fake_quant(
    x: Tensor,
    scale: Tensor,
    group_list: Tensor,
    round_mode: str | None = None,
    dst_type: int | torch.dtype = 35,
    *,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[Tensor, Tensor]:
    """:func:`grouped_quant_max`, whose arguments these are, and then :func:`grouped_dequant`.

    The gradient goes straight through to ``x``, saturated elements included, and never passes
    through an 8-bit tensor. It is zero in padding. ``scale`` gets none.

    Returns:
        ``x_hat``, the round trip in the dtype of ``x``; and ``amax``, which is not differentiable.

    Example:
        >>> x = torch.tensor([[0.3, -3.0], [0.5, 300.0]], requires_grad=True)
        >>> scale, ends = torch.tensor([1.0, 2.0]), torch.tensor([1, 2])
        >>> x_hat, amax = grouped_fake_quant(x, scale, ends, dst_type=torch.float8_e4m3fn)
        >>> x_hat.tolist(), amax.tolist()
        ([[0.3125, -3.0], [0.5, 224.0]], [3.0, 300.0])
        >>> torch.autograd.grad(x_hat.sum(), x)[0].tolist()
        [[1.0, 1.0], [1.0, 1.0]]
    """
    y, amax = grouped_quant_max(
        x, scale, group_list, round_mode, dst_type, group_list_type=group_list_type, padded=padded
    )
    x_hat = grouped_dequant(
        y, scale, group_list, out_dtype=x.dtype, group_list_type=group_list_type, padded=padded
    )
    mask = _rows_in_groups(x, group_list, group_list_type) if padded else None
    return straight_through("grouped_fake_quant", x, x_hat, mask), amax


def _rows_in_groups(x: Tensor, group_list: Tensor, group_list_type: int) -> Tensor:
    """A mask that broadcasts against ``x``, and is false in padding."""
    end = group_list.sum() if group_list_type == 1 else group_list[-1]
    # Unlike a CPU tensor, a number reaches the device without a wait. Tracers cannot read one.
    as_number = end.device != x.device and not (
        torch.compiler.is_compiling() or func_transforms_active()
    )
    row = torch.arange(x.shape[0], device=x.device)
    return (row < (int(end) if as_number else end)).view(x.shape[0], *[1] * (x.dim() - 1))
