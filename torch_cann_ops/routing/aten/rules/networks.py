"""Attention, recurrences, products, norms and losses, where one table row is not enough."""

import functools
from typing import Any

import torch

from ..operands import Operand, dense, is_integral
from ..planning import Call, rule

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


@rule("_masked_softmax")
def _masked_softmax(
    call: Call, x: Operand, dim: int | None, mask_type: int | None, **_: Any
) -> None:
    if x.ndim != 4 or dim not in (None, -1, 3) or mask_type != 2:
        return call.fall_back("torch_npu's _masked_softmax needs 4 dims and a mask of them all")
    call.enter("ScaledMaskedSoftmax", x.dtype)


def _recurrence(call: Call, entry_point: str, weights: list[Operand]) -> None:
    dtype = call.operands[0].dtype
    if dtype == torch.bfloat16 or any(weight.dtype != dtype for weight in weights):
        return call.leave_to_aclop()
    call.enter(entry_point, dtype)


@rule("lstm")
def _lstm(call: Call, params: list[Operand], **_: Any) -> None:
    if len(params) != 4:  # One layer in one direction, with biases.
        return call.leave_to_aclop()
    _recurrence(call, "LSTM", params)


@rule("gru.input")
def _gru(call: Call, params: list[Operand], **_: Any) -> None:
    _recurrence(call, "GRU", params)


@rule("_thnn_fused_gru_cell")
def _gru_cell(call: Call, input_gates: Operand, **_: Any) -> None:
    call.then("add", x=input_gates, other=input_gates)
    call.then("sigmoid", x=input_gates)
    call.then("tanh", x=input_gates)


def _scaled_product(entry_point: str, call: Call, x: Operand, **_: Any) -> None:
    if not call.on("950"):
        return call.refuse("torch_npu has scaled products only from the 950 on, so use bfloat16")
    if not call.accepts(entry_point, x.dtype):
        return call.doubt("The tables cover scaled products only in float8")
    call.enter(entry_point, x.dtype)


rule("_scaled_mm", "_scaled_mm_v2")(functools.partial(_scaled_product, "QuantMatmulV5"))
rule("_scaled_grouped_mm", "_scaled_grouped_mm_v2")(
    functools.partial(_scaled_product, "GroupedMatmulV5")
)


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


@rule("stft.default")
def _stft(call: Call, x: Operand, n_fft: int, window: Operand | None, **_: Any) -> None:
    """The AI Core multiplies by the transform's matrix, if that is within 500 MB."""
    fits = x.dtype == (window or x).dtype == torch.float32 and n_fft <= 8192
    if not (fits or x.dtype.to_real() == torch.float64):
        return _fft(call, x)
    call.enter("Stft", x.dtype)
    call.run("STFT", x.dtype)
    call.plan.entry_point = "aclStft"  # The one function that has no "nn" in its name.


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


@rule("_ctc_loss.default", "_ctc_loss_backward.default")
def _ctc_loss(call: Call, log_probs: Operand, target_lengths: list[int], **arguments: Any) -> None:
    call.enter("CtcLossBackward" if "grad" in arguments else "CtcLoss", log_probs.dtype)
    small = max(target_lengths) <= 1000 and log_probs.size(-1) <= 200_000
    if not (call.on("950") or (call.on("910B") and small and log_probs.size(-2) <= 8180)):
        return call.doubt("CANN's CTCLoss picks its core by whether these sizes fit its buffer")
    call.run("CTCLoss", log_probs.dtype)
