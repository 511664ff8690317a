import functools
from typing import Any

import torch
from torch import Tensor

from .. import cpu, formats
from ..composite import codecs
from ..composite.grouped_dequant import dequantize, quotient_table
from ..composite.subnormals import divide_code_values
from ..meta.grouped_dequant import OP, check
from ..routing import tables
from ..routing.chips import Chip
from ..routing.routes import Route
from . import groups, host
from .device import choose, current_chip, readable


def route(
    chip: Chip,
    y: Tensor,
    scale: Tensor,
    group_list: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    **_: Any,
) -> Route:
    return groups.with_check(_route(chip, y.dtype, out_dtype == torch.float64), group_list)


@functools.cache
def _route(chip: Chip, dtype: torch.dtype, to_float64: bool) -> Route:
    engine, reason = groups.without_codec_kernel(chip, "CANN has no such kernel")
    if engine == "composite" and to_float64:
        engine, reason = "ai_cpu", "The cast to float64 is on the AI CPU"
    return Route(OP, dtype, "unsupported", engine, None, f"{reason}.", waits=engine == "host")


def kernel(
    y: Tensor,
    scale: Tensor,
    group_list: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    group_list_type: int = 0,
    padded: bool = False,
) -> Tensor:
    form, dtype = check(y, scale, group_list, out_dtype, group_list_type)
    if choose(route, y, scale, group_list, out_dtype=dtype).engine == "host":
        options = {"out_dtype": dtype, "group_list_type": group_list_type, "padded": padded}
        return host.run(OP, cpu.grouped_dequant.kernel, y, scale, group_list, **options)
    ends = groups.ends_on_device(OP, y, group_list, group_list_type, padded)
    y, scale = groups.rows_for_composite(OP, "y", y), readable(OP, "scale", scale)
    table = _pinned_table(form).to(y.device, non_blocking=True)
    flushes = current_chip().architecture in tables.FLUSHES_SUBNORMALS
    quotients = quotient_table(table, scale, divide_code_values if flushes else torch.div)
    return dequantize(y, quotients, ends, dtype)


@functools.cache
def _pinned_table(form: formats.Format) -> Tensor:
    """One small copy replaces dozens of launches. A captured graph may repeat it, so it is kept."""
    return codecs.decoding_table(form, torch.device("cpu")).pin_memory()
