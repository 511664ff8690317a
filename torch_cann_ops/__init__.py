"""CANN's operators for PyTorch, registered as ``torch.ops.cann``.

The public API is ``__all__``, the ops and ``torch_cann_ops.distributed``. The other submodules are
internal.
"""

from . import _startup  # It must be the first to import torch.

with _startup.collector_paused():
    from . import _moved  # noqa: F401 (keeps old pickles loading)
    from .audits import audit
    from .emulator import emulate
    from .explaining import explain
    from .formats import float4_e2m1fn_x2, hifloat8
    from .ops.add_rms_norm import add_rms_norm
    from .ops.apply_rotary_pos_emb import apply_rotary_pos_emb
    from .ops.argmin import argmin
    from .ops.broadcast_to import broadcast_to
    from .ops.cross_entropy_loss import cross_entropy_loss
    from .ops.dequant_swiglu_quant import dequant_swiglu_quant
    from .ops.div import div
    from .ops.dynamic_block_quant import dynamic_block_quant
    from .ops.dynamic_mx_quant import (
        dynamic_mx_quant,
        dynamic_mx_quant_with_dual_axis,
        grouped_dynamic_mx_quant,
    )
    from .ops.dynamic_quant import dynamic_quant
    from .ops.fused_infer_attention_score import fused_infer_attention_score
    from .ops.fused_infer_attention_score_v2 import fused_infer_attention_score_v2
    from .ops.fusion_attention import fusion_attention
    from .ops.fusion_attention_grad import fusion_attention_grad
    from .ops.geglu import geglu
    from .ops.grouped_dequant import grouped_dequant
    from .ops.grouped_matmul import grouped_matmul
    from .ops.grouped_quant_max import grouped_quant_max
    from .ops.interleave_rope import interleave_rope
    from .ops.moe_finalize_routing import moe_finalize_routing
    from .ops.moe_gating_top_k import moe_gating_top_k
    from .ops.moe_gating_top_k_softmax import moe_gating_top_k_softmax
    from .ops.moe_init_routing_v2 import moe_init_routing_v2
    from .ops.moe_re_routing import moe_re_routing
    from .ops.moe_token_permute import moe_token_permute
    from .ops.moe_token_unpermute import moe_token_unpermute
    from .ops.quant_matmul import quant_matmul
    from .ops.quantize import quantize
    from .ops.rms_norm import rms_norm
    from .ops.rotary_mul import rotary_mul
    from .ops.scatter_nd_update import scatter_nd_update, scatter_nd_update_
    from .ops.scatter_pa_kv_cache import scatter_pa_kv_cache
    from .ops.scatter_update import scatter_update, scatter_update_
    from .ops.split_v import split_v, split_v_dynamic, split_v_dynamic_dim
    from .ops.swiglu import swiglu
    from .ops.transpose_batchmatmul import transpose_batchmatmul
    from .recipes import fake_quant, fake_quant_linears
    from .rewrite import backend, fold_silu_div
    from .routing.auditing import Report
    from .routing.routes import Route
    from .routing.settings import settings
    from .routing.slow_paths import SlowPathError, SlowPathWarning
    from .scaling import DelayedScaling, grouped_fake_quant, scaling_problems, update_scales
    from .transforms.decompositions import decomposition_table

__version__ = "0.1.0"

__all__ = [
    "DelayedScaling",
    "Report",
    "Route",
    "SlowPathError",
    "SlowPathWarning",
    "add_rms_norm",
    "apply_rotary_pos_emb",
    "argmin",
    "audit",
    "backend",
    "broadcast_to",
    "cross_entropy_loss",
    "decomposition_table",
    "dequant_swiglu_quant",
    "div",
    "dynamic_block_quant",
    "dynamic_mx_quant",
    "dynamic_mx_quant_with_dual_axis",
    "dynamic_quant",
    "emulate",
    "explain",
    "fake_quant",
    "fake_quant_linears",
    "float4_e2m1fn_x2",
    "fold_silu_div",
    "fused_infer_attention_score",
    "fused_infer_attention_score_v2",
    "fusion_attention",
    "fusion_attention_grad",
    "geglu",
    "grouped_dequant",
    "grouped_dynamic_mx_quant",
    "grouped_fake_quant",
    "grouped_matmul",
    "grouped_quant_max",
    "hifloat8",
    "interleave_rope",
    "moe_finalize_routing",
    "moe_gating_top_k",
    "moe_gating_top_k_softmax",
    "moe_init_routing_v2",
    "moe_re_routing",
    "moe_token_permute",
    "moe_token_unpermute",
    "quant_matmul",
    "quantize",
    "rms_norm",
    "rotary_mul",
    "scaling_problems",
    "scatter_nd_update",
    "scatter_nd_update_",
    "scatter_pa_kv_cache",
    "scatter_update",
    "scatter_update_",
    "settings",
    "split_v",
    "split_v_dynamic",
    "split_v_dynamic_dim",
    "swiglu",
    "transpose_batchmatmul",
    "update_scales",
]
