import functools
from typing import Any

import torch
from torch import Tensor

from .. import composite, cpu, formats
from ..composite import codecs
from ..composite.groups import with_padding
from ..meta.common import known
from ..meta.grouped_quant_max import OP, allocate_results, check, check_format
from ..routing import tables
from ..routing.chips import Chip
from ..routing.routes import Choice, Route
from . import _torch_npu_private, aclnn, ge, groups, host
from .copying import dense
from .device import choose, current_chip, readable


def route(
    chip: Chip,
    x: Tensor,
    scale: Tensor,
    group_list: Tensor,
    *_: Any,
    padded: bool = False,
    **__: Any,
) -> Route:
    # Padding travels as one more group.
    too_many_groups = scale.shape[0] + padded > tables.MAX_GROUPS
    return groups.with_check(_route(chip, x.dtype, too_many_groups), group_list)


@functools.cache
def _route(chip: Chip, dtype: torch.dtype, too_many_groups: bool) -> Route:
    choice = Choice(chip, OP, tables.GROUPED_QUANT_MAX, dtype)
    # The symbol exists on every chip, so finding it proves nothing.
    if choice.core(dtype) == "unsupported":
        cause = "CANN has GroupedQuantMax for the 950 only"
    elif lacking := choice.lacking():
        cause = lacking
    elif too_many_groups:
        cause = f"CANN takes at most {tables.MAX_GROUPS} groups, padding included"
    else:
        return choice.as_it_is()
    return choice.without_kernel(*groups.without_codec_kernel(chip, cause))


def kernel(
    x: Tensor,
    scale: Tensor,
    group_list: Tensor,
    round_mode: str | None = None,
    dst_type: int = 35,
    *,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[Tensor, Tensor]:
    form, round_mode = check(x, scale, group_list, round_mode, dst_type, group_list_type)
    chosen = choose(route, x, scale, group_list, padded=padded)
    if chosen.engine == "host":
        arguments = x, scale, group_list, round_mode, dst_type
        return host.run(
            OP,
            cpu.grouped_quant_max.kernel,
            *arguments,
            group_list_type=group_list_type,
            padded=padded,
        )
    ends = groups.ends_on_device(OP, x, group_list, group_list_type, padded)
    x, scale = groups.rows_for_composite(OP, "x", x), readable(OP, "scale", scale)
    if chosen.engine == "composite":
        table = None
        if round_mode != "hybrid":
            table = _pinned_table(form, round_mode).to(x.device, non_blocking=True)
        return composite.grouped_quant_max.quantize(x, scale, ends, form, round_mode, table)
    if not x.numel():
        # CANN would succeed, and leave amax unwritten.
        y, amax = allocate_results(x, scale, form)
        return y, amax.zero_()
    if not padded:
        return _quantize(x, scale, ends, form, round_mode)
    # CANN loses rows, valid ones too, unless the groups cover them all. So the padding is a group.
    scale = with_padding(scale)
    ends = torch.cat([ends, ends.new_full([1], x.shape[0])])
    y, amax = _quantize(x, scale, ends, form, round_mode)
    return y, amax[:-1].clone()


def converter(
    x: ge.Node,
    scale: ge.Node,
    group_list: ge.Node,
    round_mode: str | None = None,
    dst_type: int = 35,
    *,
    group_list_type: int = 0,
    padded: bool = False,
) -> tuple[ge.Node, ge.Node]:
    form, round_mode = check_format(OP, dst_type, round_mode)
    count = int(scale.meta.shape[0])  # the route depends on it, so a graph serves one count
    taken = route(
        current_chip(), x.meta, scale.meta.new_empty(count), group_list.meta, padded=padded
    )
    if taken.engine != "ai_core":
        ge.refuse(OP, f"its route is {taken.engine} ({taken.reason.removesuffix('.')})")

    axis, scales = ge.integers(0), scale
    ends = ge.cast(group_list, group_list.meta.dtype, torch.int64)
    if group_list_type == 1:
        ends = ge.node("Cumsum", {"x": ends, "axis": axis})
    if padded:  # as in the kernel, the padding is a group
        zero, rows = ge.constant([0], torch.float32), ge.integers([ge.size(x, 0)])
        scales = ge.node("ConcatV2", {"x": [scale, zero], "concat_dim": axis}, N=2)
        ends = ge.node("ConcatV2", {"x": [ends, rows], "concat_dim": axis}, N=2)
    inputs = {"x": x, "scale": scales, "group_list": ends}
    y, amax = ge.node(
        "GroupedQuantMax", inputs, ("y", "amax"), round_mode=round_mode, dst_type=form.acl_type
    )
    if form == formats.HIFLOAT8:
        _torch_npu_private.mark_as_hifloat8(y)
    if known(x.meta.numel() == 0):  # CANN would leave amax unwritten
        return y, ge.node("ZerosLike", {"x": ge.cast(scale, torch.float32, x.meta.dtype)})
    # Also without padding. If a node that torchair does not know gives all the results, it tells GE
    # that they have PyTorch's dtypes, and HiFloat8 would be uint8.
    inputs = {"x": amax, "offsets": ge.integers([0]), "size": ge.integers([count])}
    return y, ge.node("Slice", inputs)


@functools.cache
def _pinned_table(form: formats.Format, round_mode: str) -> Tensor:
    """A 64 KiB copy replaces dozens of launches. A captured graph may repeat it, so it is kept."""
    return codecs.encoding_table(form, round_mode).pin_memory()


def _quantize(
    x: Tensor, scale: Tensor, ends: Tensor, form: formats.Format, round_mode: str
) -> tuple[Tensor, Tensor]:
    y, amax = allocate_results(x, scale, form)
    columns = x.numel() // x.shape[0]
    matrix = (x.shape[0], columns), (columns, 1)
    aclnn.launch(
        OP,
        "aclnnGroupedQuantMax",
        aclnn.view(dense(OP, x), x.dtype, *matrix),
        aclnn.describe(scale),
        aclnn.describe(ends),
        round_mode,
        form.acl_type,
        aclnn.view(y, y.dtype, *matrix, acl_type=form.acl_type),
        aclnn.describe(amax),
    )
    return y, amax
