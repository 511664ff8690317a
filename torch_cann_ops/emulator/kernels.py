"""Ops that torch_npu runs, and that PyTorch's CPU kernels lack or refuse."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .substitutes import substitute

_HALVES = (torch.float16, torch.bfloat16)

# Their CPU kernels lack float16 or bfloat16. Whether a chip has those is for the routes to say.
_COMPUTED_IN_FLOAT32 = """
    _cdist_backward _cdist_forward _pdist_backward _pdist_forward _upsample_bicubic2d_aa
    _upsample_bicubic2d_aa_backward _upsample_bilinear2d_aa _upsample_bilinear2d_aa_backward
    avg_pool3d avg_pool3d_backward multi_margin_loss multi_margin_loss_backward
    multilabel_margin_loss_backward multilabel_margin_loss_forward round.decimals
"""
# CANN promotes their operands, and torch_npu gives the result the dtype of the first.
_PROMOTING = "mm bmm addmm baddbmm"
_TAKING_INT32_TARGETS = "nll_loss_forward nll_loss_backward nll_loss2d_forward nll_loss2d_backward"


def _overload(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def _in_float32(op: Any, x: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    if x.dtype not in _HALVES:
        return op(x, *args, **kwargs)
    wide = (a.float() if isinstance(a, Tensor) and a.dtype == x.dtype else a for a in (x, *args))
    result = op(*wide, **kwargs)
    return result.to(x.dtype) if isinstance(result, Tensor) else [r.to(x.dtype) for r in result]


def _promoted(op: Any, *operands: Tensor, **factors: Any) -> Any:
    wide = (x.float() if x.dtype in _HALVES else x for x in operands)
    return op(*wide, **factors).to(operands[0].dtype)


def _with_long_target(op: Any, *args: Any) -> Any:
    return op(*(a.long() if isinstance(a, Tensor) and a.dtype == torch.int32 else a for a in args))


for _names, _kernel in (
    (_COMPUTED_IN_FLOAT32, _in_float32),
    (_PROMOTING, _promoted),
    (_TAKING_INT32_TARGETS, _with_long_target),
):
    for _name in _names.split():
        substitute(_name, second_try=True)(partial(_kernel, _overload(_name)))


def one_hot(definition: Callable[..., Tensor], x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """torch_npu's also takes int32, and then gives it. PyTorch defines the op by other ops."""
    if x.dtype != torch.int32:
        return definition(x, *args, **kwargs)
    return definition(x.long(), *args, **kwargs).int()


@substitute("histc")
def _histc(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    if x.is_floating_point():
        return torch.histc(x, bins, min, max)
    return torch.histc(x.double(), bins, min, max).to(x.dtype)


@substitute("histc.out")
def _histc_out(x: Tensor, *args: Any, out: Tensor) -> Tensor:
    counts = _histc(x, *args)
    return out.resize_(counts.shape).copy_(counts)


@substitute("_lazy_clone")
def _lazy_clone(x: Tensor) -> Tensor:
    """Copy on write would move memory that the device points at."""
    return x.clone()


@substitute("_nested_tensor_from_mask_left_aligned")
def _can_nest(x: Tensor, mask: Tensor) -> bool:
    """The device has no nested tensors. This keeps ``nn.TransformerEncoder`` from making one."""
    return False


@substitute("mm.dtype")
@substitute("bmm.dtype")
def _product(a: Tensor, b: Tensor, out_dtype: torch.dtype) -> Tensor:
    return a.to(out_dtype) @ b.to(out_dtype)


@substitute("addmm.dtype")
def _addmm(c: Tensor, a: Tensor, b: Tensor, out_dtype: torch.dtype, **factors: Any) -> Tensor:
    return torch.addmm(c.to(out_dtype), a.to(out_dtype), b.to(out_dtype), **factors)


@substitute("baddbmm.dtype")
def _baddbmm(c: Tensor, a: Tensor, b: Tensor, out_dtype: torch.dtype, **factors: Any) -> Tensor:
    return torch.baddbmm(c.to(out_dtype), a.to(out_dtype), b.to(out_dtype), **factors)
