"""Attention over equally long sequences, as an internal op that keeps no scores for its gradient.

The attention twins cut a call into such pieces.
"""

import math
from typing import Any, NoReturn

import torch
from torch import Tensor

from ..composite import attention, whole_attention
from ..composite.attention import Scoring
from ..registry import Kernel, Primitive, define
from ..transforms import autograd, vmap


def attend(
    query: Tensor, key: Tensor, value: Tensor, sink: Tensor | None, how: Scoring, true_max: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """``composite.attention.forward``, of which only the first result is differentiable."""
    sink = None if sink is None else sink.to(query.dtype)
    out, shift, total = _forward_op(query, key, value, sink, true_max, *how)
    return out, shift.detach(), total.detach()


def gradients(
    sink: Tensor | None,
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    lse: Tensor,
    how: Scoring,
) -> tuple[Any, ...]:
    """Those of query, key, value and sink."""
    grads = _backward_op(grad, query, key, value, out, lse.to(query.dtype), *how)
    if sink is None:
        return *grads, None
    return *grads, -((sink[:, None] - lse).exp() * (grad * out).sum(3)).sum((0, 2))


def log_sum_exp(shift: Tensor, total: Tensor) -> Tensor:
    """As on a card, it is +inf for a query that sees no key. That makes every weight 0."""
    return (shift + total.log()).masked_fill(total == 0, math.inf)


class Attend(autograd.Derivative):
    operands = 4

    @staticmethod
    def save(ctx: Any, results: Any, *args: Any) -> tuple[Tensor, ...]:
        query, key, value, sink, _, mask, *ctx.options = args
        return *results, query, key, value, sink, mask

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_: None) -> tuple[Tensor | None, ...]:
        out, shift, total, query, key, value, sink, mask = ctx.saved_tensors
        lse, how = log_sum_exp(shift, total), Scoring(mask, *ctx.options)
        return gradients(sink, grad, query, key, value, out, lse, how)

    @staticmethod
    def jvp(*_: Any) -> NoReturn:
        raise NotImplementedError("The attention ops have no derivative in forward mode")


def _forward_meta(query: Tensor, key: Tensor, value: Tensor, *_: Any) -> tuple[Tensor, ...]:
    rows = query.shape[:3]
    return query.new_empty(*rows, value.shape[3]), query.new_empty(rows), query.new_empty(rows)


def _backward_meta(grad: Tensor, *args: Any) -> tuple[Tensor, ...]:
    return tuple(x.new_empty(x.shape) for x in args[:3])


def _define(name: str, parameters: str, kernel: Kernel, decomposition: Kernel, **rules: Any) -> Any:
    """An op whose last arguments are the fields of the functions' last, a ``Scoring``."""
    fields = len(Scoring._fields)

    def flat(function: Kernel) -> Kernel:
        return lambda *args: function(*args[:-fields], Scoring(*args[-fields:]))

    def one_by_one(info: Any, in_dims: vmap.InDims, *args: Any) -> tuple[Any, Any]:
        op, pairs = getattr(torch.ops.cann_internal, name), [*zip(args, in_dims, strict=True)]
        results = [
            op(*(x if dim is None else x.select(dim, index) for x, dim in pairs))
            for index in range(info.batch_size)
        ]
        return tuple(map(torch.stack, zip(*results, strict=True))), (0, 0, 0)

    return define(
        Primitive(
            schema=f"cann_internal::{name}({parameters}, {_SCORING}) -> (Tensor, Tensor, Tensor)",
            composite=flat(kernel),
            decomposition=flat(decomposition),
            vmap=one_by_one,
            **rules,
        )
    )


_OPERANDS = "Tensor query, Tensor key, Tensor value"
_SCORING = "Tensor? mask, SymInt lowest, SymInt highest, float scale, float keep_prob, int seed"
_forward_op = _define(
    "attend",
    f"{_OPERANDS}, Tensor? sink, bool true_max",
    attention.forward,
    whole_attention.forward,
    meta=_forward_meta,
    derivative=Attend,
)
_backward_op = _define(
    "attend_backward",
    f"Tensor grad, {_OPERANDS}, Tensor out, Tensor lse",
    attention.backward,
    whole_attention.backward,
    meta=_backward_meta,
    derivative=autograd.refusal("attention's backward pass", 6),
)
