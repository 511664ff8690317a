from collections.abc import Sequence

from torch import Tensor

from ..meta.attention import ALL_TOKENS
from ..meta.fused_infer_attention_score import Names
from ..registry import plain_op
from ._infer_attention import compute, record

NAMES = Names(
    op="fused_infer_attention_score",
    heads="num_heads",
    query_lengths="actual_seq_lengths",
    key_lengths="actual_seq_lengths_kv",
    scale="scale",
    returns_lse="softmax_lse_flag",
)
_SCHEMA = (
    "cann::fused_infer_attention_score(Tensor query, Tensor key, Tensor value, *, "
    "Tensor? pse_shift=None, Tensor? atten_mask=None, SymInt[]? actual_seq_lengths=None, "
    "SymInt[]? actual_seq_lengths_kv=None, Tensor? dequant_scale1=None, "
    "Tensor? quant_scale1=None, Tensor? dequant_scale2=None, Tensor? quant_scale2=None, "
    "Tensor? quant_offset2=None, Tensor? antiquant_scale=None, Tensor? antiquant_offset=None, "
    "Tensor? key_antiquant_scale=None, Tensor? key_antiquant_offset=None, "
    "Tensor? value_antiquant_scale=None, Tensor? value_antiquant_offset=None, "
    "Tensor? block_table=None, Tensor? query_padding_size=None, Tensor? kv_padding_size=None, "
    "Tensor? key_shared_prefix=None, Tensor? value_shared_prefix=None, "
    "SymInt[]? actual_shared_prefix_len=None, Tensor? query_rope=None, Tensor? key_rope=None, "
    "Tensor? key_rope_antiquant_scale=None, int num_heads=1, float scale=1., "
    'int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout="BSH", '
    "int num_key_value_heads=0, int sparse_mode=0, int inner_precise=0, int block_size=0, "
    "int antiquant_mode=0, int key_antiquant_mode=0, int value_antiquant_mode=0, "
    "bool softmax_lse_flag=False) -> (Tensor, Tensor)"
)
_LACKS = (
    *("pse_shift", "query_padding_size", "kv_padding_size"),
    *("key_shared_prefix", "value_shared_prefix", "actual_shared_prefix_len"),
    *("dequant_scale1", "quant_scale1", "dequant_scale2", "quant_scale2", "quant_offset2"),
    *("antiquant_scale", "antiquant_offset", "antiquant_mode", "key_rope_antiquant_scale"),
    *("key_antiquant_scale", "key_antiquant_offset", "key_antiquant_mode"),
    *("value_antiquant_scale", "value_antiquant_offset", "value_antiquant_mode"),
)


@plain_op(**record(NAMES, "aclnnFusedInferAttentionScoreV3", _SCHEMA, _LACKS))
def fused_infer_attention_score(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    pse_shift: Tensor | None = None,
    atten_mask: Tensor | None = None,
    actual_seq_lengths: Sequence[int] | None = None,
    actual_seq_lengths_kv: Sequence[int] | None = None,
    dequant_scale1: Tensor | None = None,
    quant_scale1: Tensor | None = None,
    dequant_scale2: Tensor | None = None,
    quant_scale2: Tensor | None = None,
    quant_offset2: Tensor | None = None,
    antiquant_scale: Tensor | None = None,
    antiquant_offset: Tensor | None = None,
    key_antiquant_scale: Tensor | None = None,
    key_antiquant_offset: Tensor | None = None,
    value_antiquant_scale: Tensor | None = None,
    value_antiquant_offset: Tensor | None = None,
    block_table: Tensor | None = None,
    query_padding_size: Tensor | None = None,
    kv_padding_size: Tensor | None = None,
    key_shared_prefix: Tensor | None = None,
    value_shared_prefix: Tensor | None = None,
    actual_shared_prefix_len: Sequence[int] | None = None,
    query_rope: Tensor | None = None,
    key_rope: Tensor | None = None,
    key_rope_antiquant_scale: Tensor | None = None,
    num_heads: int = 1,
    scale: float = 1.0,
    pre_tokens: int = ALL_TOKENS,
    next_tokens: int = ALL_TOKENS,
    input_layout: str = "BSH",
    num_key_value_heads: int = 0,
    sparse_mode: int = 0,
    inner_precise: int = 0,
    block_size: int = 0,
    antiquant_mode: int = 0,
    key_antiquant_mode: int = 0,
    value_antiquant_mode: int = 0,
    softmax_lse_flag: bool = False,
) -> tuple[Tensor, Tensor]:
    """Attention for prefill and decoding: ``torch_npu.npu_fused_infer_attention_score``.

    It is ``softmax(scale * query @ key.mT) @ value`` over the keys that each query sees, computed
    in float32 or wider. A query that is padding, or that sees no key, gives zeros. The ``out``
    overload of the op writes the results to a list of two tensors, and needs no ``workspace``.

    Args:
        query, key, value: of one float dtype.
        input_layout: ``"BSH"``, ``"BSND"``, ``"BNSD"``, ``"NSD"`` or, for sequences packed end to
            end, ``"TND"`` or ``"NTD"``. A second part, as in ``"BNSD_BSND"``, ``"BSND_NBSD"`` or
            ``"TND_NTD"``, is the layout of the result.
        num_heads, num_key_value_heads: those of ``query``, and of ``key`` and ``value``, where 0
            means as many. Each of the latter serves a group of consecutive heads of ``query``.
        scale: 1 by default, not ``1 / sqrt(D)``.
        actual_seq_lengths, actual_seq_lengths_kv: each sequence's length, or one for all. For
            packed sequences they are running totals, except for the keys of a paged cache.
        block_table, block_size: make ``key`` and ``value`` a paged cache of shape (blocks,
            block_size, H), (blocks, N, block_size, D) or (blocks, N, D / 16, block_size, 16). Each
            row of the table lists a sequence's blocks.
        query_rope, key_rope: more elements for each head of ``query`` and ``key``, as in MLA.
        atten_mask, sparse_mode, pre_tokens, next_tokens: as in :func:`fusion_attention`, but the
            mask may also be int8, and modes 1 to 4 need it. With one query in a layout that is not
            packed, a 2-d mask is (batch, keys), and without ``query_rope`` the mode is ignored.
        softmax_lse_flag: whether to return the log-sum-exp.
        inner_precise: tunes a card's kernel, and changes nothing here.

    Returns:
        The result, in the dtype of ``query``; and an empty tensor or the log-sum-exp of each row of
        scores. That is float32, (B, N, S, 1) or (T, N, 1), and +inf for a query that sees no key.

    Raises:
        NotImplementedError: for quantised operands.

    Example:
        >>> import torch
        >>> cache = torch.tensor([[[7.0], [9.0]], [[1.0], [4.0]]])
        >>> pages = {"block_table": torch.tensor([[1, 0]], dtype=torch.int32), "block_size": 2}
        >>> query = torch.zeros(1, 1, 1)
        >>> fused_infer_attention_score(query, cache, cache, actual_seq_lengths_kv=[3], **pages)[0]
        tensor([[[4.]]])
    """
    return compute(NAMES, **locals())
