"""The definition of ``grouped_matmul``."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..composite.products import accumulator, as_plain, block_scales, dequantized, scale_sums
from ..composite.quantizers import group_of_rows, mx_block_of_rows
from ..meta.grouped_matmul import Plan, check, checked_ends, count_groups
from ..meta.grouped_scales import OP, Operands, is_stacked
from ..meta.products import Encoding, has_shape
from ..meta.values import require_values
from ._group_products import by_depth, by_quantized_rows, by_rows

#: By ``act_type``. CANN refuses 3, the exact GELU.
ACTIVATIONS: dict[int, Callable[[Tensor], Tensor]] = {
    1: F.relu,
    2: functools.partial(F.gelu, approximate="tanh"),
    4: lambda y: y * torch.sigmoid(1.702 * y),
    5: F.silu,
}


def compute(unwritten: float, **arguments: Any) -> list[Tensor]:
    """``unwritten`` is the value of the rows that are in no group."""
    plan, operands = check(**arguments), Operands.among(arguments)
    group_list, activation = arguments["group_list"], ACTIVATIONS.get(arguments["act_type"])
    is_depth = plan.grouping == "depth"
    shapes = [plan.x.shape_of(x) for x in operands.x]
    length = shapes[0][1] if is_depth else sum(shape[0] for shape in shapes)
    # With nothing to follow it, a product can be rounded as it is written.
    is_bare = not (plan.weight.form or operands.bias or activation)

    def finished(y: Tensor) -> Tensor:
        return (activation(y) if activation else y).to(plan.dtype)

    if isinstance(group_list, Tensor):
        kind, count = arguments["group_list_type"] or 0, count_groups(operands.weight)
        group_list = checked_ends(group_list, kind, count, length)
    if not plan.by_values:
        products = [
            finished(_multiply_whole(plan, group, is_bare))
            for group in _separate_groups(plan, operands, group_list)
        ]
        return [torch.cat(products)] if plan.joined else products
    if is_depth:
        return [finished(_multiply_depths(plan, operands, group_list, is_bare))]
    y = finished(_multiply_rows(plan, operands, group_list, is_bare))
    if is_bare and not unwritten:
        return [y]
    is_unwritten = torch.arange(length, device=y.device)[:, None] >= group_list[-1]
    return [y.masked_fill(is_unwritten, unwritten if y.is_floating_point() else 0)]


def _separate_groups(
    plan: Plan, operands: Operands, ends: Tensor | Sequence[int] | None
) -> Iterator[Operands]:
    """The operands of each group, when the shapes or a list give the groups' sizes."""
    x, is_depth = operands.x, plan.grouping == "depth"
    sizes = [tensor.shape[0] for tensor in (operands.weight if is_depth else x)]
    if isinstance(ends, Tensor):
        wanted = torch.stack([ends.new_full((), end) for end in itertools.accumulate(sizes)])
        rule = f"must give the sizes of the tensors, {sizes}"
        require_values(OP, "group_list", ends, (ends == wanted).all(), rule)
    if is_depth:
        x = x[0].split(sizes, 1)
    elif plan.grouping == "rows" and isinstance(ends, Sequence):
        x = x[0].tensor_split([*ends[:-1]])
    lists = [
        tensors[0] if tensors and is_stacked(operands.weight) else tensors
        for tensors in operands[1:]
    ]
    for group, rows in enumerate(x):
        yield Operands([rows], *([*tensors[group : group + 1]] for tensors in lists))


def _multiply_whole(plan: Plan, operands: Operands, is_bare: bool) -> Tensor:
    """The product of one group, whose ``x`` may have leading dims."""
    x = operands.x[0]
    rows = x.flatten(0, -2)
    ends = x.new_full((1,), plan.x.shape_of(rows)[0], dtype=torch.int64)
    y = _multiply_rows(plan, operands._replace(x=[rows]), ends, is_bare)
    return y if x.dim() == 2 else y.unflatten(0, x.shape[:-1])


def _multiply_rows(plan: Plan, operands: Operands, ends: Tensor, is_bare: bool) -> Tensor:
    def stacked(tensors: Sequence[Tensor]) -> Any:
        """With a leading dim for the groups; None for an empty list."""
        plain = [*map(as_plain, tensors)]
        if len(plain) != 1:
            return torch.stack(plain) if plain else None
        return plain[0] if is_stacked(operands.weight) else plain[0][None]

    weight, bias, scale = map(stacked, (operands.weight, operands.bias, operands.weight_scale))
    x, tokens = operands.x[0], next(iter(operands.per_token_scale), None)
    if plan.weight.form is None:
        sums: Tensor = by_rows(x, weight, ends, plan.dtype if is_bare else accumulator(x.dtype))
    elif plan.weight.block is None:
        sums = _multiply_codes(dequantized(x, plan.x), weight, plan.weight, ends)
    else:
        x = x if tokens is None else dequantized(x, plan.x, block_scales(tokens, -1))
        offset = stacked(operands.antiquant_offset)
        sums = _multiply_codes(x, weight, plan.weight, ends, scale, offset)
        scale = tokens = None
    if is_bare:
        return sums

    groups = group_of_rows(ends, sums.shape[0])
    if tokens is not None and has_shape(tokens, sums.shape[:1]):
        tokens = tokens[:, None]
    else:
        tokens = _by_group(tokens, groups)
    return scale_sums(sums, plan.dtype, _by_group(bias, groups), _by_group(scale, groups), tokens)


def _multiply_codes(
    x: Tensor,
    weight: Tensor,
    encoding: Encoding,
    ends: Tensor,
    scale: Tensor | None = None,
    offset: Tensor | None = None,
) -> Tensor:
    form, transposed, block = encoding
    assert form is not None
    # A scale for each column is one row of blocks.
    scale, offset = (t[:, None] if t is not None and t.dim() == 2 else t for t in (scale, offset))
    sums: Tensor = by_quantized_rows(
        x, weight, scale, offset, ends, form.acl_type, transposed, block or ()
    )
    return sums


def _by_group(table: Tensor | None, groups: Tensor) -> Tensor | None:
    """From ``[G]`` or ``[G, N]``, a row for each of ``groups``."""
    if table is None:
        return None
    return (table if table.dim() == 2 else table[:, None]).index_select(0, groups)


def _multiply_depths(plan: Plan, operands: Operands, ends: Tensor, is_bare: bool) -> Tensor:
    x, weight = dequantized(operands.x[0], plan.x), dequantized(operands.weight[0], plan.weight)
    scale, tokens = (next(iter(t), None) for t in (operands.scale, operands.per_token_scale))
    if plan.x.block and scale is not None and tokens is not None:
        blocks = mx_block_of_rows(ends, weight.shape[0])
        x = (x.mT * block_scales(tokens.transpose(0, 1), -2).index_select(0, blocks)).mT
        weight = weight * block_scales(scale, -2).index_select(0, blocks)
        scale = tokens = None
    groups = ends.shape[0]
    scale = None if scale is None else scale.reshape(groups, 1, -1)
    tokens = None if tokens is None else tokens.reshape(groups, -1, 1)
    sums: Tensor = by_depth(x, weight, ends, plan.dtype if is_bare else accumulator(x.dtype))
    return sums if is_bare else scale_sums(sums, plan.dtype, None, scale, tokens)
