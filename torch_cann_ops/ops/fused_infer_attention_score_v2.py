from collections.abc import Sequence

from torch import Tensor

from ..meta.attention import ALL_TOKENS
from ..meta.fused_infer_attention_score import Names
from ..registry import plain_op
from ._infer_attention import compute, record

NAMES = Names(
    op="fused_infer_attention_score_v2",
    heads="num_query_heads",
    query_lengths="actual_seq_qlen",
    key_lengths="actual_seq_kvlen",
    scale="softmax_scale",
    returns_lse="return_softmax_lse",
)
_SCHEMA = (
    "cann::fused_infer_attention_score_v2(Tensor query, Tensor key, Tensor value, *, "
    "Tensor? query_rope=None, Tensor? key_rope=None, Tensor? pse_shift=None, "
    "Tensor? atten_mask=None, SymInt[]? actual_seq_qlen=None, SymInt[]? actual_seq_kvlen=None, "
    "Tensor? block_table=None, Tensor? dequant_scale_query=None, Tensor? dequant_scale_key=None, "
    "Tensor? dequant_offset_key=None, Tensor? dequant_scale_value=None, "
    "Tensor? dequant_offset_value=None, Tensor? dequant_scale_key_rope=None, "
    "Tensor? quant_scale_out=None, Tensor? quant_offset_out=None, Tensor? quant_scale_p=None, "
    "Tensor? learnable_sink=None, int num_query_heads=1, int num_key_value_heads=0, "
    "float softmax_scale=1., int pre_tokens=2147483647, int next_tokens=2147483647, "
    'str input_layout="BSH", int sparse_mode=0, int block_size=0, int query_quant_mode=0, '
    "int key_quant_mode=0, int value_quant_mode=0, int inner_precise=0, "
    "bool return_softmax_lse=False, int? query_dtype=None, int? key_dtype=None, "
    "int? value_dtype=None, int? query_rope_dtype=None, int? key_rope_dtype=None, "
    "int? key_shared_prefix_dtype=None, int? value_shared_prefix_dtype=None, "
    "int? dequant_scale_query_dtype=None, int? dequant_scale_key_dtype=None, "
    "int? dequant_scale_value_dtype=None, int? dequant_scale_key_rope_dtype=None, "
    "int? out_dtype=None) -> (Tensor, Tensor)"
)
_LACKS = (
    *("pse_shift", "query_quant_mode", "key_quant_mode", "value_quant_mode"),
    *("dequant_scale_query", "dequant_scale_key", "dequant_scale_value", "dequant_scale_key_rope"),
    *("dequant_offset_key", "dequant_offset_value"),
    *("quant_scale_out", "quant_offset_out", "quant_scale_p", "out_dtype"),
    *("query_dtype", "key_dtype", "value_dtype", "query_rope_dtype", "key_rope_dtype"),
    *("key_shared_prefix_dtype", "value_shared_prefix_dtype", "dequant_scale_query_dtype"),
    *("dequant_scale_key_dtype", "dequant_scale_value_dtype", "dequant_scale_key_rope_dtype"),
)


@plain_op(**record(NAMES, "aclnnFusedInferAttentionScoreV4", _SCHEMA, _LACKS))
def fused_infer_attention_score_v2(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    query_rope: Tensor | None = None,
    key_rope: Tensor | None = None,
    pse_shift: Tensor | None = None,
    atten_mask: Tensor | None = None,
    actual_seq_qlen: Sequence[int] | None = None,
    actual_seq_kvlen: Sequence[int] | None = None,
    block_table: Tensor | None = None,
    dequant_scale_query: Tensor | None = None,
    dequant_scale_key: Tensor | None = None,
    dequant_offset_key: Tensor | None = None,
    dequant_scale_value: Tensor | None = None,
    dequant_offset_value: Tensor | None = None,
    dequant_scale_key_rope: Tensor | None = None,
    quant_scale_out: Tensor | None = None,
    quant_offset_out: Tensor | None = None,
    quant_scale_p: Tensor | None = None,
    learnable_sink: Tensor | None = None,
    num_query_heads: int = 1,
    num_key_value_heads: int = 0,
    softmax_scale: float = 1.0,
    pre_tokens: int = ALL_TOKENS,
    next_tokens: int = ALL_TOKENS,
    input_layout: str = "BSH",
    sparse_mode: int = 0,
    block_size: int = 0,
    query_quant_mode: int = 0,
    key_quant_mode: int = 0,
    value_quant_mode: int = 0,
    inner_precise: int = 0,
    return_softmax_lse: bool = False,
    query_dtype: int | None = None,
    key_dtype: int | None = None,
    value_dtype: int | None = None,
    query_rope_dtype: int | None = None,
    key_rope_dtype: int | None = None,
    key_shared_prefix_dtype: int | None = None,
    value_shared_prefix_dtype: int | None = None,
    dequant_scale_query_dtype: int | None = None,
    dequant_scale_key_dtype: int | None = None,
    dequant_scale_value_dtype: int | None = None,
    dequant_scale_key_rope_dtype: int | None = None,
    out_dtype: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Attention for inference, with sinks: ``torch_npu.npu_fused_infer_attention_score_v2``.

    It is :func:`fused_infer_attention_score` with some arguments renamed, and one more.

    Args:
        num_query_heads, softmax_scale, return_softmax_lse: that op's ``num_heads``, ``scale`` and
            ``softmax_lse_flag``.
        actual_seq_qlen, actual_seq_kvlen: its ``actual_seq_lengths`` and ``actual_seq_lengths_kv``.
        learnable_sink: a logit for each head, which joins the softmax and has no value.

    Raises:
        NotImplementedError: for quantised operands.

    Example:
        >>> import torch
        >>> query, value = torch.zeros(1, 1, 1), torch.tensor([[[6.0]]])
        >>> fused_infer_attention_score_v2(query, query, value, learnable_sink=torch.zeros(1))[0]
        tensor([[[3.]]])
    """
    return compute(NAMES, **locals())
