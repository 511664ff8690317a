import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from ..meta.attention import ALL_TOKENS
from ..meta.common import FLOAT_DTYPES
from ..meta.fusion_attention import check_grad
from ..registry import plain_op
from ..samples import fusion_attention as samples
from ..samples.tolerance import Tolerance
from . import _fusion_attention as shared
from ._attend import gradients, log_sum_exp
from ._attention import from_bnsd, joined

_NAME = "fusion_attention_grad"


@plain_op(
    schema=(
        "cann::fusion_attention_grad(Tensor query, Tensor key, Tensor value, Tensor dy, "
        "int head_num, str input_layout, *, Tensor? pse=None, Tensor? padding_mask=None, "
        "Tensor? atten_mask=None, Tensor? softmax_max=None, Tensor? softmax_sum=None, "
        "Tensor? softmax_in=None, Tensor? attention_in=None, float scale_value=1., "
        "float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647, "
        "int inner_precise=0, int seed=0, int offset=0, int numels=0, int[]? prefix=None, "
        "int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None, int sparse_mode=0, "
        'bool gen_mask_parallel=True, bool sync=False, str softmax_layout="", '
        "Tensor? sink=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor)"
    ),
    check=functools.partial(check_grad, _NAME),
    torch_npu_op="npu_fusion_attention_grad",
    cann_kernel=shared.kernel("aclnnFlashAttentionScoreGrad", "flash_attention_score_grad"),
    lacks=shared.LACKS,
    limits=shared.limits,
    dtypes=FLOAT_DTYPES,
    typical_call=samples.typical_backward,
    samples=samples.backward,
    hard_cases=samples.hard_backward,
    tolerance=Tolerance(64, roundings=3, cancels=True),
)
def fusion_attention_grad(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dy: Tensor,
    head_num: int,
    input_layout: str,
    *,
    pse: Tensor | None = None,
    padding_mask: Tensor | None = None,
    atten_mask: Tensor | None = None,
    softmax_max: Tensor | None = None,
    softmax_sum: Tensor | None = None,
    softmax_in: Tensor | None = None,
    attention_in: Tensor | None = None,
    scale_value: float = 1.0,
    keep_prob: float = 1.0,
    pre_tockens: int = ALL_TOKENS,
    next_tockens: int = ALL_TOKENS,
    inner_precise: int = 0,
    seed: int = 0,
    offset: int = 0,
    numels: int = 0,
    prefix: Sequence[int] | None = None,
    actual_seq_qlen: Sequence[int] | None = None,
    actual_seq_kvlen: Sequence[int] | None = None,
    sparse_mode: int = 0,
    gen_mask_parallel: bool = True,
    sync: bool = False,
    softmax_layout: str = "",
    sink: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor]:
    """The backward pass of :func:`fusion_attention`: ``torch_npu.npu_fusion_attention_grad``.

    Autograd does not need it. It serves ring attention, which passes a part of the keys with the
    result and statistics of all of them. It has no derivative of its own. The arguments not listed
    here are those of the forward call.

    Args:
        dy: the gradient of the result.
        softmax_max, softmax_sum, attention_in: the statistics and the result. All are required.
        softmax_in: the forward call's empty tensor, or None.
        scale_value: the forward call's ``scale``.
        seed, offset, numels: as the forward call returned them, to repeat its dropout.

    Returns:
        The gradients of ``query``, ``key`` and ``value``; None, for ``pse``; and the gradient of
        ``sink``, which is empty if there is none.

    Example:
        >>> x = torch.ones(1, 2, 1)
        >>> out, largest, total, *_ = torch.ops.cann.fusion_attention(x, x, x, 1, "BSH")
        >>> saved = {"softmax_max": largest, "softmax_sum": total, "attention_in": out}
        >>> fusion_attention_grad(x, x, x, torch.tensor([[[1.0], [5.0]]]), 1, "BSH", **saved)[2]
        tensor([[[3.],
                 [3.]]])
    """
    problem = check_grad(_NAME, **locals())
    assert softmax_max is not None
    assert softmax_sum is not None
    assert attention_in is not None
    layout, q, k, _, query_lengths, key_lengths = problem
    lse = log_sum_exp(softmax_max[..., :1], softmax_sum[..., :1])
    window, draw = (pre_tockens, next_tockens), (seed, offset)
    pieces = zip(
        *(shared.sequences(x, layout, q.heads, query_lengths) for x in (dy, query)),
        *(shared.sequences(x, layout, k.heads, key_lengths) for x in (key, value)),
        shared.sequences(attention_in, layout, q.heads, query_lengths),
        shared.unpack_statistic(lse, problem, softmax_layout),
        shared.scorings(
            _NAME, problem, atten_mask, sparse_mode, window, scale_value, keep_prob, draw
        ),
        strict=True,
    )
    *grads, of_sink = zip(*(gradients(sink, *piece) for piece in pieces), strict=True)
    of_query, of_key, of_value = (
        from_bnsd(joined(parts, layout, sizes.tokens), layout, query.dtype)
        for parts, sizes in zip(grads, (q, k, k), strict=True)
    )
    dsink = lse.new_empty(0) if sink is None else torch.stack(of_sink).sum(0)
    return of_query, of_key, of_value, None, dsink
