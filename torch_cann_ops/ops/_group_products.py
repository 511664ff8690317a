"""Products whose groups are a tensor's values. They are internal ops, so that compilers keep them.

``ends`` has each group's end, and has been checked. What lies beyond the last is never read.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import formats
from ..composite.products import accumulator, block_scales, dequantized, multiply
from ..meta.products import Encoding
from ..registry import Primitive, define
from ..transforms import autograd, vmap

#: Gives a group's matrix, from the group's number.
Weights = Callable[[int], Tensor]


def _group_of_each(length: int, ends: Tensor) -> Tensor:
    """For each position, the number of its group; or of groups, if it is in none."""
    return torch.searchsorted(ends, torch.arange(length, device=ends.device), right=True)


def _spans(ends: Tensor) -> Iterator[slice]:
    return itertools.starmap(slice, itertools.pairwise([0, *ends.tolist()]))


def _write_product(y: Tensor, x: Tensor, weight: Tensor) -> None:
    if y.dtype == x.dtype == weight.dtype and y.itemsize >= 4:
        torch.mm(x, weight, out=y)
    else:
        y.copy_(multiply(x, weight))


def _fill_rows(y: Tensor, x: Tensor, weight_of: Weights, ends: Tensor) -> Tensor:
    for group, rows in enumerate(_spans(ends)):
        if rows.start < rows.stop:  # an idle expert's weight is not even converted
            _write_product(y[rows], x[rows], weight_of(group))
    y[rows.stop :] = 0
    return y


def _select_rows(y: Tensor, x: Tensor, weight_of: Weights, ends: Tensor) -> Tensor:
    """``_fill_rows`` with no size that depends on a value: every group multiplies every row."""
    groups, y = _group_of_each(x.shape[0], ends)[:, None], torch.zeros_like(y)
    for group in range(ends.shape[0]):
        y = torch.where(groups == group, multiply(x, weight_of(group)).to(y.dtype), y)
    return y


def _empty_rows(x: Tensor, weight: Tensor, ends: Tensor, dtype: torch.dtype) -> Tensor:
    return x.new_empty(x.shape[0], weight.shape[2], dtype=dtype)


def _rows(
    compute: Callable[..., Tensor], x: Tensor, weight: Tensor, ends: Tensor, dtype: torch.dtype
) -> Tensor:
    return compute(_empty_rows(x, weight, ends, dtype), x, lambda group: weight[group], ends)


def _quantized_rows(
    compute: Callable[..., Tensor],
    x: Tensor,
    weight: Tensor,
    scale: Tensor | None,
    offset: Tensor | None,
    ends: Tensor,
    acl_type: int,
    transposed: bool,
    block: Sequence[int],
) -> Tensor:
    encoding = Encoding(
        formats.BY_ACL_TYPE[acl_type], transposed, (block[0], block[1]) if block else None
    )

    def weight_of(group: int) -> Tensor:
        scales = None if scale is None else block_scales(scale[group], -2, paired=scale.dim() == 4)
        offsets = None if offset is None else offset[group]
        # Beside a 16-bit x, the card rounds the weight to that dtype.
        return dequantized(weight[group], encoding, scales, offsets).to(x.dtype)

    y = x.new_empty(x.shape[0], encoding.shape_of(weight)[2], dtype=accumulator(x.dtype))
    return compute(y, x, weight_of, ends)


def _empty_depths(x: Tensor, weight: Tensor, ends: Tensor, dtype: torch.dtype) -> Tensor:
    return x.new_empty(ends.shape[0], x.shape[0], weight.shape[1], dtype=dtype)


def _fill_depths(x: Tensor, weight: Tensor, ends: Tensor, dtype: torch.dtype) -> Tensor:
    y = _empty_depths(x, weight, ends, dtype)
    for group, depth in enumerate(_spans(ends)):
        _write_product(y[group], x[:, depth], weight[depth])
    return y


def _select_depths(x: Tensor, weight: Tensor, ends: Tensor, dtype: torch.dtype) -> Tensor:
    numbers = torch.arange(ends.shape[0], device=ends.device)[:, None, None]
    inside = _group_of_each(x.shape[1], ends) == numbers
    return multiply(torch.where(inside, x, 0), torch.where(inside.mT, weight, 0)).to(dtype)


class _Bilinear(autograd.Derivative):
    operands = 2

    @staticmethod
    def save(
        ctx: Any, result: Tensor, x: Tensor, weight: Tensor, ends: Tensor, dtype: torch.dtype
    ) -> tuple[Tensor, ...]:
        ctx.dtype, ctx.op = dtype, by_rows if weight.dim() == 3 else by_depth
        return x, weight, ends

    @staticmethod
    def jvp(ctx: Any, saved: list[Tensor], dx: Tensor | None, dweight: Tensor | None) -> Any:
        x, weight, ends = saved
        pairs = ((dx, weight), (x, dweight))
        terms = (ctx.op(a, b, ends, ctx.dtype) for a, b in pairs if a is not None and b is not None)
        return functools.reduce(torch.add, terms)


class RowGroups(_Bilinear):
    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, ends = ctx.saved_tensors
        return (
            by_rows(grad, weight.mT, ends, x.dtype) if ctx.needs_input_grad[0] else None,
            by_depth(x.mT, grad, ends, weight.dtype) if ctx.needs_input_grad[1] else None,
        )


class DepthGroups(_Bilinear):
    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, ends = ctx.saved_tensors
        return (
            by_rows(weight, grad.mT, ends, x.dtype).mT if ctx.needs_input_grad[0] else None,
            by_rows(x.mT, grad, ends, weight.dtype) if ctx.needs_input_grad[1] else None,
        )


def _each_example(name: str) -> Callable[..., tuple[Tensor, int]]:
    def rule(info: Any, in_dims: vmap.InDims, *args: Any) -> tuple[Tensor, int]:
        def example(index: int) -> Iterator[Any]:
            for arg, dim in zip(args, in_dims, strict=True):
                yield arg.select(dim, index) if isinstance(dim, int) else arg

        op = getattr(torch.ops.cann_internal, name)
        return torch.stack([op(*example(index)) for index in range(info.batch_size)]), 0

    return rule


_ARGUMENTS = "(Tensor x, Tensor weight, Tensor ends, ScalarType dtype) -> Tensor"

#: ``[M, K]`` and ``[G, K, N]`` give ``[M, N]``. Rows in no group are zeros.
by_rows = define(
    Primitive(
        schema=f"cann_internal::multiply_row_groups{_ARGUMENTS}",
        meta=_empty_rows,
        composite=functools.partial(_rows, _fill_rows),
        decomposition=functools.partial(_rows, _select_rows),
        derivative=RowGroups,
        vmap=_each_example("multiply_row_groups"),
    )
)
#: ``[M, K]`` and ``[K, N]``, grouped along ``K``, give ``[G, M, N]``.
by_depth = define(
    Primitive(
        schema=f"cann_internal::multiply_depth_groups{_ARGUMENTS}",
        meta=_empty_depths,
        composite=_fill_depths,
        decomposition=_select_depths,
        derivative=DepthGroups,
        vmap=_each_example("multiply_depth_groups"),
    )
)
#: ``by_rows`` for a weight in codes, of which it dequantises one group at a time. The last three
#: arguments are the weight's encoding.
by_quantized_rows = define(
    Primitive(
        schema="cann_internal::multiply_quantized_row_groups(Tensor x, Tensor weight, "
        "Tensor? scale, Tensor? offset, Tensor ends, int acl_type, bool transposed, "
        "SymInt[] block) -> Tensor",
        meta=functools.partial(_quantized_rows, lambda y, *_: y),
        composite=functools.partial(_quantized_rows, _fill_rows),
        decomposition=functools.partial(_quantized_rows, _select_rows),
        derivative=autograd.refusal("grouped_matmul", 4, "Its weight is quantised"),
        vmap=_each_example("multiply_quantized_row_groups"),
    )
)
