"""Attention, products, norms, losses and optimisers, where one table row is not enough."""

from typing import Any

import torch

from ..operands import Operand, dense, is_integral
from ..planning import RULES, Call, Rule, rule

_ATTENTION = "scaled_dot_product_attention"
#: What PyTorch's attention calls on a CPU, and on a device that is not built in.
ATTENTION_KERNELS = {
    f"{kernel}{suffix}": f"{_ATTENTION}{suffix}"
    for kernel in (
        "_scaled_dot_product_flash_attention_for_cpu",
        "_scaled_dot_product_fused_attention_overrideable",
    )
    for suffix in ("", "_backward")
}


@rule(_ATTENTION, *ATTENTION_KERNELS)
def _attention(call: Call, query: Operand, dropout_p: float, **arguments: Any) -> None:
    attn_mask = arguments.get("attn_mask") or arguments.get("attn_bias")
    fused = (
        call.on("910B", "950")
        and call.accepts("FlashAttentionScore", query.dtype)
        and (attn_mask is None or attn_mask.dtype == torch.bool)
        and query.ndim == 4
        and query.size(-1) <= 512
        and (query.dtype != torch.float32 or query.size(-1) % 4 == 0)
    )
    if fused:
        name = "FlashAttentionScoreGrad" if "grad_out" in arguments else "FlashAttentionScore"
        return call.enter(name, query.dtype)
    # PyTorch's plain definition, which computes in float32 at least.
    scores = dense(query.dtype if query.dtype.itemsize != 2 else torch.float32, query.shape)
    call.then("bmm", x=scores if not call.on("310B") else query)
    call.cast(query.dtype, scores.dtype, query.dtype)
    call.then("_softmax", x=scores)
    if dropout_p:
        call.then("native_dropout", x=scores, p=dropout_p, train=True)


@rule("_native_multi_head_attention")
def _multi_head_attention(call: Call, query: Operand, **_: Any) -> None:
    call.then("matmul", x=query)
    call.then("_softmax", x=query)


@rule("_grouped_mm")
def _grouped_mm(call: Call, x: Operand, offs: Operand | None, **_: Any) -> None:
    if offs is not None:
        call.wait("The host waits to read the offsets, then multiplies each group in turn")
    call.then("bmm" if offs is None else "mm", x=x)


@rule("addmv")
def _addmv(call: Call, x: Operand, mat: Operand, alpha: complex, beta: complex, **_: Any) -> None:
    call.enter("Addmv", mat.dtype)
    scales_by_float = any(isinstance(scale, float) and scale != 1 for scale in (alpha, beta))
    if scales_by_float and is_integral(mat.dtype):
        call.refuse("aclnnAddmv cannot scale integers by a float, so pass integers")
    if is_integral(mat.dtype) or mat.dtype == torch.float64:
        call.run("Mul", mat.dtype)
        return call.run("ReduceSum", mat.dtype)
    call.then("mv", x=mat)
    if scales_by_float:
        # CANN takes the number for a float64 operand.
        call.cast(mat.dtype, torch.float64, mat.dtype)
        call.run("Add", torch.float64)


@rule("_fft_c2c", "_fft_r2c", "_fft_c2r")
def _fft(call: Call, x: Operand, **_: Any) -> None:
    """torch_npu multiplies by the transform's matrix."""
    if x.dtype.to_real() == torch.float32 and call.on("910B", "950"):
        return call.then("matmul", x=x.to(torch.float32))
    call.doubt("The tables cover Fourier transforms only in float32, from the 910B on")


@rule("native_layer_norm_backward")
def _layer_norm_backward(
    call: Call, x: Operand, weight: Operand | None, bias: Operand | None, **_: Any
) -> None:
    if weight is None:
        call.then("ones", dtype=x.dtype)
    if bias is None:
        call.then("zeros", dtype=x.dtype)
    call.enter("LayerNormBackward", x.dtype)


@rule("_weight_norm", "_weight_norm_interface", "_weight_norm_interface_backward")
def _weight_norm(call: Call, **_: Any) -> None:
    weight = call.operands[0]
    call.then("norm", x=weight)
    call.then("div", x=weight, other=weight)


@rule("_ctc_loss", "_ctc_loss_backward")
def _ctc_loss(call: Call, log_probs: Operand, target_lengths: list[int], **arguments: Any) -> None:
    call.enter("CtcLossBackward" if "grad" in arguments else "CtcLoss", log_probs.dtype)
    small = max(target_lengths) <= 1000 and log_probs.size(-1) <= 200_000
    if not (call.on("950") or (call.on("910B") and small and log_probs.size(-2) <= 8180)):
        return call.doubt("CANN's CTCLoss picks its core by whether these sizes fit its buffer")
    call.run("CTCLoss", log_probs.dtype)


def _over_lists(entry_point: str) -> Rule:
    def follow(call: Call, x: list[Operand], **_: Any) -> None:
        call.is_empty = not x
        for dtype in {tensor.dtype for tensor in x}:
            call.enter(entry_point, dtype)

    return follow


RULES["_fused_adamw"] = _over_lists("ApplyAdamWV2")
RULES["_fused_sgd"] = _over_lists("FusedSgd")


@rule("_amp_foreach_non_finite_check_and_unscale")
def _unscale(call: Call, x: list[Operand], **_: Any) -> None:
    if call.on("910B", "950"):
        return _over_lists("ForeachNonFiniteCheckAndUnscale")(call, x)
    call.wait("The host waits to read the overflow flag, since this chip has no infinities")
    for gradient in set(x):
        call.then("mul", into=gradient, x=gradient, other=1.0)
