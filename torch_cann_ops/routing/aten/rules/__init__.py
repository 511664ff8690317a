"""How torch_npu and CANN carry out each op. Importing this fills ``planning.RULES``.

A rule follows op-plugin's kernel, then the aclnn function that it calls. It leaves out kernels
that have no AI CPU form, since they cannot change the verdict.
"""

from . import (
    arithmetic,
    copies,
    direct,
    factories,
    foreach,
    indexing,
    networks,
    optimizers,
    reductions,
    resampling,
    scattering,
    sorting,
    unary,
)

__all__ = [
    "CPU_STAND_INS",
    "NOT_MODELLED",
    "WHOLE_OPS",
    "arithmetic",
    "copies",
    "direct",
    "factories",
    "foreach",
    "indexing",
    "networks",
    "optimizers",
    "reductions",
    "resampling",
    "scattering",
    "sorting",
    "unary",
]

#: What PyTorch calls on another device where a card would call something else.
CPU_STAND_INS = (
    *networks.ATTENTION_KERNELS,
    "_thnn_fused_gru_cell_backward",
    "_weight_norm_interface",
    "_weight_norm_interface_backward",
    "mkldnn_rnn_layer",
    "mkldnn_rnn_layer_backward",
)

#: Composites that torch_npu replaces with kernels that have no rule here. Their parts in PyTorch
#: say nothing about a card.
NOT_MODELLED = ("_pack_padded_sequence", "_pad_packed_sequence", "lstm_cell")

#: PyTorch takes these apart before a device or a dispatch mode sees them, and torch_npu does not.
#: Their parts can have other routes than they have, so route the op and skip its parts.
WHOLE_OPS = frozenset(
    f"aten::{name}"
    for name in """
    _weight_norm adaptive_avg_pool2d fill_diagonal_ gru inverse isclose isfinite kl_div l1_loss
    linalg_cholesky lstm lstm_cell matmul mish_backward one_hot repeat_interleave
    scaled_dot_product_attention silu_backward slogdet stft
    """.split()  # noqa: SIM905
)
