import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._torch_private import is_traced
from ..meta.attention import ALL_TOKENS
from ..meta.common import FLOAT_DTYPES
from ..meta.fusion_attention import check
from ..registry import TWINS, plain_op
from ..routing.chips import Chip
from ..samples import fusion_attention as samples
from ..samples.calls import Call
from ..samples.tolerance import Tolerance
from . import _fusion_attention as shared
from ._attend import attend
from ._attention import from_bnsd, joined

Results = tuple[Tensor, Tensor, Tensor, Tensor, int, int, int]


def _on_card(chip: Chip, **arguments: Any) -> Any:
    """Packed tokens after the last sequence are not written, unless a length of 0 follows it."""
    out, *rest = TWINS["npu_fusion_attention"].definition(**arguments)
    ends = arguments["actual_seq_qlen"]
    if arguments["input_layout"].upper() == "TND" and 0 < ends[-1] < out.shape[0]:
        unwritten = torch.arange(out.shape[0], device=out.device)[:, None, None] >= ends[-1]
        out, *rest[:2] = (x.masked_fill(unwritten, math.nan) for x in (out, *rest[:2]))
    return out, *rest


@plain_op(
    schema=(
        "cann::fusion_attention(Tensor query, Tensor key, Tensor value, int head_num, "
        "str input_layout, Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, "
        "float scale=1., float keep_prob=1., int pre_tockens=2147483647, "
        "int next_tockens=2147483647, int inner_precise=0, int[]? prefix=None, "
        "int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None, int sparse_mode=0, "
        'bool gen_mask_parallel=True, bool sync=False, str softmax_layout="", Tensor? sink=None, '
        "Tensor? dropout_mask=None, int seed=0, int offset=0) -> (Tensor, Tensor, Tensor, Tensor, "
        "int, int, int)"
    ),
    check=functools.partial(check, "fusion_attention"),
    torch_npu_op="npu_fusion_attention",
    cann_kernel=shared.kernel("aclnnFlashAttentionScore", "flash_attention_score"),
    lacks={**shared.LACKS, "dropout_mask": ()},
    limits=shared.limits,
    on_card=_on_card,
    card_derivative=(0,),
    repeat=lambda results: {"seed": results[4], "offset": results[5]},
    dtypes=FLOAT_DTYPES,
    typical_call=lambda x: Call(x[None], x[None], x[None], 1, "BSH"),
    samples=samples.forward,
    hard_cases=samples.hard_forward,
    tolerance=Tolerance(64, roundings=2, cancels=True),
)
def fusion_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    input_layout: str,
    pse: Tensor | None = None,
    padding_mask: Tensor | None = None,
    atten_mask: Tensor | None = None,
    scale: float = 1.0,
    keep_prob: float = 1.0,
    pre_tockens: int = ALL_TOKENS,
    next_tockens: int = ALL_TOKENS,
    inner_precise: int = 0,
    prefix: Sequence[int] | None = None,
    actual_seq_qlen: Sequence[int] | None = None,
    actual_seq_kvlen: Sequence[int] | None = None,
    sparse_mode: int = 0,
    gen_mask_parallel: bool = True,
    sync: bool = False,
    softmax_layout: str = "",
    sink: Tensor | None = None,
    dropout_mask: Tensor | None = None,
    seed: int = 0,
    offset: int = 0,
) -> Results:
    """Attention for training: ``torch_npu.npu_fusion_attention``.

    It is ``dropout(softmax(scale * query @ key.mT)) @ value`` over the keys that each query sees,
    computed in float32 or wider, a tile of scores at a time. A query that sees no key gives zeros.
    The result has a first derivative, in reverse mode.

    Args:
        query, key, value: of one float dtype. ``key`` and ``value`` may have fewer heads, each of
            which then serves a group of consecutive heads of ``query``.
        head_num: how many heads ``query`` has.
        input_layout: ``"BSH"``, ``"SBH"``, ``"BSND"``, ``"BNSD"`` or, for sequences packed end to
            end, ``"TND"``.
        atten_mask: bool or uint8, and true where a key is *hidden*. Without it every key is seen,
            whatever ``sparse_mode`` says. In modes 0 and 1 it is (queries, keys), or has a batch
            and heads before those, either of which may be 1. In modes 2 to 4 it must be
            ``torch.ones(2048, 2048).triu(1).bool()``; on a CPU any side will do.
        scale: 1 by default, not ``1 / sqrt(D)``.
        keep_prob: the share of weights that dropout keeps.
        pre_tockens, next_tockens: in modes 0 and 4, how far a query sees before and after itself.
        actual_seq_qlen, actual_seq_kvlen: in ``"TND"``, where each sequence ends.
        sparse_mode: 0 is the mask within that window, and 1 the mask alone. 2 is causal, with the
            first query at the first key. 3 is causal and 4 the window, with the last at the last.
        softmax_layout: in ``"TND"``, ``""`` stores each sequence's statistics heads first, and
            ``"TND"`` stores them as their shape says.
        sink: a float32 logit for each head, which joins the softmax and has no value.
        seed, offset: those of dropout. A seed of 0 draws one. An NPU always draws its own.
        inner_precise, gen_mask_parallel, sync: tune a card's kernel, and change nothing here.

    Returns:
        The result, in the layout and dtype of ``query``; ``softmax_max`` and ``softmax_sum``, which
        are (B, N, S, 8) or (T, N, 8), with 8 copies of each row's largest score and of its
        ``sum(exp(score - largest))``; an empty tensor; and the ``seed``, ``offset`` and ``numels``
        that :func:`fusion_attention_grad` takes.

    Raises:
        NotImplementedError: for dropout under a compiler, and for one mask over all packed tokens.

    Example:
        >>> query, value = torch.zeros(1, 3, 1), torch.tensor([[[2.0], [4.0], [9.0]]])
        >>> causal = torch.ones(2048, 2048).triu(1).bool()
        >>> fusion_attention(query, query, value, 1, "BSH", atten_mask=causal, sparse_mode=3)[0]
        tensor([[[2.],
                 [3.],
                 [5.]]])
    """
    problem = check("fusion_attention", **locals())
    layout, q, k, _, query_lengths, key_lengths = problem
    if keep_prob < 1:
        if is_traced(query):
            raise NotImplementedError(
                f"fusion_attention: keep_prob is {keep_prob}, but dropout cannot be traced, since "
                "its seed is an int that a graph would fix"
            )
        seed = seed or int(torch.randint(1, 2**62, (), device="cpu"))
    window, draw = (pre_tockens, next_tockens), (seed, offset)
    pieces = zip(
        shared.sequences(query, layout, q.heads, query_lengths),
        shared.sequences(key, layout, k.heads, key_lengths),
        shared.sequences(value, layout, k.heads, key_lengths),
        shared.scorings(
            "fusion_attention", problem, atten_mask, sparse_mode, window, scale, keep_prob, draw
        ),
        strict=True,
    )
    results = [attend(x, y, z, sink, how, true_max=True) for x, y, z, how in pieces]
    outs, maxima, sums = zip(*results, strict=True)
    out = from_bnsd(joined(outs, layout, q.tokens), layout, query.dtype)
    softmax_max = shared.pack_statistic(maxima, problem, softmax_layout)
    softmax_sum = shared.pack_statistic(sums, problem, softmax_layout)
    softmax_max = softmax_max.masked_fill(softmax_sum == 0, 0)
    scores = q.batch * q.heads * sum(map(operator.mul, query_lengths, key_lengths))
    numels = 0 if is_traced(query) else scores  # An int result cannot be symbolic.
    return out, softmax_max, softmax_sum, query.new_empty(0), seed, offset, numels
