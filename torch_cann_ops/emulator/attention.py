"""``scaled_dot_product_attention``: one fused call where torch_npu has one, or else the composite.

The fused call is the op that PyTorch keeps for a back end's own attention, which brings a
derivative and a Meta rule. Here its ``attn_bias`` is the caller's bool mask.
"""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..routing.chips import Chip
from . import _native
from .substitutes import substitute

aten = torch.ops.aten

_library = torch.library.Library("aten", "IMPL")

# From op-plugin's ScaledDotProductAttentionKernelNpuOpApi.cpp.
_NEVER_FUSED = ("910", "310P")
_MAX_HEADS = 2048
_MAX_HEAD_SIZE = 512

# An older kernel reads out of bounds if query heads share keys.
_CPU_SHARES_HEADS = torch.__version__ >= "2.9"


def register(chip: Chip) -> None:
    kernel = partial(_attention, chip.architecture not in _NEVER_FUSED)
    for key in ("PrivateUse1", "AutogradPrivateUse1"):
        _library.impl("scaled_dot_product_attention", kernel, key)


def _attention(
    chip_fuses: bool,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    _check(query, key, value, attn_mask, is_causal)
    if chip_fuses and _is_fusable(query, key, value, attn_mask):
        return aten._scaled_dot_product_fused_attention_overrideable.default(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale
        )[0]
    bias = _as_bias(attn_mask, query.dtype)
    return aten._scaled_dot_product_attention_math.default(
        query, key, value, bias, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )[0]


def _check(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool) -> None:
    if not query.dtype == key.dtype == value.dtype:
        problem = (
            "query, key and value must have the same dtype, but have "
            f"{query.dtype}, {key.dtype} and {value.dtype}"
        )
    elif min(query.dim(), key.dim(), value.dim()) < 2:
        problem = "query, key and value must have at least 2 dims"
    elif mask is not None and mask.dtype not in (torch.bool, query.dtype):
        problem = f"attn_mask is {mask.dtype}, but torch_npu takes only bool or {query.dtype}"
    elif mask is not None and is_causal:
        problem = "attn_mask must be None when is_causal is true"
    else:
        return
    raise RuntimeError(f"scaled_dot_product_attention: {problem}")


def _is_fusable(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> bool:
    if not query.dim() == key.dim() == value.dim() == 4:
        return False
    if query.dtype == torch.float32:
        takes_dtype = query.size(3) % 4 == 0 and value.size(3) % 4 == 0
    else:
        takes_dtype = query.dtype in (torch.float16, torch.bfloat16)
    batch, heads, _, head_size = query.shape
    return (
        takes_dtype
        and (mask is None or mask.dtype == torch.bool)
        and 0 < key.size(1) <= heads <= _MAX_HEADS
        and heads % key.size(1) == 0
        and head_size <= _MAX_HEAD_SIZE
        # The composite broadcasts the rest, or says what is wrong with it.
        and (key.size(0), key.size(3)) == (batch, head_size)
        and key.shape[:3] == value.shape[:3]
    )


def _as_bias(mask: Tensor | None, dtype: torch.dtype) -> Tensor | None:
    if mask is None or mask.dtype != torch.bool:
        return mask
    return torch.zeros_like(mask, dtype=dtype).masked_fill_(mask.logical_not(), -math.inf)


def _cpu_has_kernel(query: Tensor, key: Tensor, value: Tensor, dropout_p: float) -> bool:
    return (
        dropout_p == 0
        and (_CPU_SHARES_HEADS or query.size(1) == key.size(1))
        and query.size(3) == value.size(3)
        and min(query.numel(), key.numel()) > 0
        and query.stride(3) == key.stride(3) == value.stride(3) == 1
    )


def _full_bias(mask: Tensor | None, query: Tensor, key: Tensor) -> Tensor | None:
    bias = _as_bias(mask, query.dtype)
    return None if bias is None else bias.expand(*query.shape[:3], key.size(2))


@substitute("_scaled_dot_product_fused_attention_overrideable")
def _forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    bias = _full_bias(mask, query, key)
    seed = _native.host_generator().initial_seed() % 2**32 if dropout_p else 0
    if _cpu_has_kernel(query, key, value, dropout_p):
        out, logsumexp = aten._scaled_dot_product_flash_attention_for_cpu.default(
            query, key, value, 0.0, is_causal, attn_mask=bias, scale=scale
        )
    else:
        weights = _weights(query, key, bias, is_causal, scale)
        kept = _kept(weights, dropout_p, seed)
        result = (weights * kept) @ _for_each_head(value, query)
        out = _empty_in_layout_of(query, result.shape).copy_(result)
        logsumexp = weights.new_empty(query.shape[:3])  # Only the CPU's kernel reads it.
    lengths = query.size(2), key.size(2)
    philox = (torch.scalar_tensor(n, dtype=torch.int64, device="cpu") for n in (seed, 0))
    return out, logsumexp, None, None, *lengths, *philox, None


@substitute("_scaled_dot_product_fused_attention_overrideable_backward")
def _backward(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    grad_input_mask: list[bool],
    out: Tensor,
    logsumexp: Tensor,
    cum_seq_q: None,
    cum_seq_k: None,
    max_q: int,
    max_k: int,
    dropout_p: float,
    is_causal: bool,
    seed: Tensor,
    offset: Tensor,
    *,
    scale: float | None = None,
) -> tuple[Tensor | None, ...]:
    bias = _full_bias(mask, query, key)
    if _cpu_has_kernel(query, key, value, dropout_p):
        grads = aten._scaled_dot_product_flash_attention_for_cpu_backward.default(
            grad, query, key, value, out, logsumexp, 0.0, is_causal, attn_mask=bias, scale=scale
        )
    else:
        weights, grad = _weights(query, key, bias, is_causal, scale), grad.float()
        kept = _kept(weights, dropout_p, int(seed))
        grad_weights = (grad @ _for_each_head(value, query).mT) * kept
        grad_scores = weights * (grad_weights - (grad_weights * weights).sum(-1, keepdim=True))
        grad_scores *= _scale(query, scale)
        grads = (
            grad_scores @ _for_each_head(key, query),
            (grad_scores.mT @ query.float()).unflatten(1, (key.size(1), -1)).sum(2),
            ((weights * kept).mT @ grad).unflatten(1, (key.size(1), -1)).sum(2),
        )
    return *map(_laid_out_like, grads, (query, key, value)), None


def _scale(query: Tensor, scale: float | None) -> float:
    return 1 / math.sqrt(max(query.size(3), 1)) if scale is None else scale


def _for_each_head(shared: Tensor, query: Tensor) -> Tensor:
    return shared.float().repeat_interleave(query.size(1) // shared.size(1), 1)


def _weights(
    query: Tensor, key: Tensor, bias: Tensor | None, is_causal: bool, scale: float | None
) -> Tensor:
    scores = query.float() @ _for_each_head(key, query).mT * _scale(query, scale)
    if is_causal:
        bias = scores.new_full(scores.shape[2:], -math.inf).triu(1)
    weights: Tensor = aten._safe_softmax(scores if bias is None else scores + bias, -1)
    return weights


def _kept(weights: Tensor, dropout_p: float, seed: int) -> Tensor | float:
    """Dropout's factor for each weight."""
    if dropout_p in (0, 1):
        return 1 - dropout_p
    generator = torch.Generator().manual_seed(seed)
    is_kept = torch.empty_like(weights).bernoulli_(1 - dropout_p, generator=generator)
    return is_kept / (1 - dropout_p)


# A compiled graph relies on the strides that the Meta rules give.


def _empty_in_layout_of(query: Tensor, shape: torch.Size) -> Tensor:
    if shape == query.shape:
        return torch.empty_like(query)
    order = sorted(range(4), key=query.stride, reverse=True)
    return torch.empty_permuted(shape, order, dtype=query.dtype, device=query.device)


def _laid_out_like(grad: Tensor, operand: Tensor) -> Tensor:
    if grad.stride() == operand.stride() and grad.dtype == operand.dtype:
        return grad
    return torch.empty_like(operand).copy_(grad)
