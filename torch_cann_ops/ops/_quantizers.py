"""Quantising to the tensors that ops return, by the C++ kernels where they apply.

Elsewhere the definitions in ``composite/`` give the same bits. The kernels are internal ops, so
that compiled and batched calls reach them too.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import formats
from ..composite import codes, quantizers
from ..cpu import quantizers as kernels
from ..formats import BY_ACL_TYPE, MX_BLOCK, Format
from ..meta.common import known
from ..meta.dynamic_mx_quant import result_shapes
from ..registry import Primitive, define
from ..transforms.autograd import Constant

Quantized = tuple[Tensor, Tensor]

# What the kernels have.
_ROW_FORMULAS = {
    *(("950", form) for form in (formats.INT8, *formats.FLOAT8)),
    ("910B", formats.INT8),
}
_MX_CASTS = {
    *((form, "rint") for form in (formats.E4M3FN, formats.E5M2, formats.E2M1)),
    (formats.E2M1, "round"),
}


def by_row(
    x: Tensor,
    form: Format,
    architecture: str = "950",
    target: float | None = None,
    round_mode: str | None = None,
) -> Quantized:
    """The packed codes, and a scale for each row of the last dim."""
    formula = form.acl_type, architecture, target or form.largest
    is_common = (architecture, form) in _ROW_FORMULAS and round_mode in (None, form.round_modes[0])
    if is_common and _kernels_take(x):
        return _quantize_rows(x.detach(), *formula)
    return _define_rows(x, *formula, round_mode)


def by_mx_block(
    x: Tensor,
    form: Format,
    axis: int = -1,
    block: int = MX_BLOCK,
    *,
    round_mode: str = "rint",
    scale_alg: int = 0,
    least_amax: float = 0.0,
) -> Quantized:
    """The packed codes, and their E8M0 scales in the card's layout."""
    is_common = axis in (-1, x.dim() - 1) and block == MX_BLOCK and not least_amax
    if is_common and _kernels_take(x) and (form, round_mode) in _MX_CASTS:
        return _quantize_mx(x.detach(), form.acl_type, round_mode, scale_alg)
    return _define_mx(x, form.acl_type, round_mode, scale_alg, axis, block, least_amax)


def _kernels_take(x: Tensor) -> bool:
    """They take no wrapper such as DTensor, and stay out of exports, which should be portable."""
    is_plain = x.is_cpu and not hasattr(x, "__tensor_flatten__")
    is_full = x.dtype in kernels.DTYPES and known(x.numel() > 0)
    return is_plain and is_full and not torch.compiler.is_exporting()


def _define_rows(
    x: Tensor, acl_type: int, architecture: str, target: float, round_mode: str | None = None
) -> Quantized:
    form = BY_ACL_TYPE[acl_type]
    y, scale = quantizers.by_row(x, form, architecture, target=target, round_mode=round_mode)
    return codes.pack(y, form), scale.squeeze(-1)


def _define_mx(
    x: Tensor,
    acl_type: int,
    round_mode: str,
    scale_alg: int,
    axis: int = -1,
    block: int = MX_BLOCK,
    least_amax: float = 0.0,
) -> Quantized:
    form = BY_ACL_TYPE[acl_type]
    y, scale = quantizers.by_mx_block(
        x, form, axis, block, round_mode=round_mode, scale_alg=scale_alg, least_amax=least_amax
    )
    return codes.pack(y, form), quantizers.pair_scales(scale, axis)


def _run_rows(x: Tensor, acl_type: int, architecture: str, target: float) -> Quantized:
    return kernels.by_row(x, BY_ACL_TYPE[acl_type], target, architecture == "910B")


def _run_mx(x: Tensor, acl_type: int, round_mode: str, scale_alg: int) -> Quantized:
    return kernels.by_mx_block(x, BY_ACL_TYPE[acl_type], round_mode, scale_alg)


def _allocate_rows(x: Tensor, acl_type: int, *_: object) -> Quantized:
    y = x.new_empty(x.shape, dtype=BY_ACL_TYPE[acl_type].dtype)
    return y, x.new_empty(x.shape[:-1], dtype=torch.float32)


def _allocate_mx(x: Tensor, acl_type: int, *_: object) -> Quantized:
    form = BY_ACL_TYPE[acl_type]
    y_shape, scale_shape = result_shapes(x.shape, form)
    return x.new_empty(y_shape, dtype=form.dtype), x.new_empty(scale_shape, dtype=torch.uint8)


def _kernel_op(
    signature: str,
    run: Callable[..., Quantized],
    allocate: Callable[..., Quantized],
    definition: Callable[..., Quantized],
) -> Callable[..., Quantized]:
    def decomposed(*args: Any) -> Quantized:
        y, scale = definition(*args)
        return y.contiguous(), scale.contiguous()

    def kernel(x: Tensor, *args: Any) -> Quantized:
        # A graph that was traced on the CPU may be run elsewhere.
        return (run if x.is_cpu else decomposed)(x, *args)

    def batched(_: Any, dims: Sequence[int], x: Tensor, *args: Any) -> Any:
        batch = x.movedim(dims[0], 0)
        return (op if batch.numel() else decomposed)(batch, *args), (0, 0)

    op: Callable[..., Quantized] = define(
        Primitive(
            schema=f"cann_internal::{signature} -> (Tensor, Tensor)",
            meta=allocate,
            composite=kernel,
            decomposition=decomposed,
            derivative=Constant,
            vmap=batched,
        )
    )
    return op


_quantize_rows = _kernel_op(
    "quantize_rows(Tensor x, int acl_type, str architecture, float target)",
    _run_rows,
    _allocate_rows,
    _define_rows,
)
_quantize_mx = _kernel_op(
    "quantize_mx(Tensor x, int acl_type, str round_mode, int scale_alg)",
    _run_mx,
    _allocate_mx,
    _define_mx,
)
