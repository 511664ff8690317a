"""Checks of the three MX quantisers."""

import math
from collections.abc import Sequence

from torch import Tensor

from .. import formats
from ..formats import MX_BLOCK, MX_PAIR, Format
from . import quantized
from .common import count_blocks

_LARGEST_BLOCK = 1024


def check(
    input: Tensor,
    axis: int,
    round_mode: str,
    dst_type: int,
    block_size: int,
    scale_alg: int | None,
    max_low_bound: float,
    **_: object,
) -> None:
    op = "dynamic_mx_quant"
    quantized.check_input(op, "input", input, 1)
    _check_cast(op, "input", input, round_mode, dst_type, scale_alg)
    quantized.check_axis(op, axis, input)
    if block_size % MX_BLOCK or not 0 < block_size <= _LARGEST_BLOCK:
        raise RuntimeError(
            f"{op}: block_size is {block_size}, but must be a multiple of {MX_BLOCK}, from "
            f"{MX_BLOCK} to {_LARGEST_BLOCK}"
        )
    if not 0 <= max_low_bound < math.inf or (max_low_bound and scale_alg != 1):
        rule = "finite and at least 0" if scale_alg == 1 else "0 unless scale_alg is 1"
        raise RuntimeError(f"{op}: max_low_bound is {max_low_bound}, but must be {rule}")


def check_dual_axis(
    input: Tensor, round_mode: str, dst_type: int, scale_alg: int, **_: object
) -> None:
    op = "dynamic_mx_quant_with_dual_axis"
    quantized.check_input(op, "input", input, 2)
    _check_cast(op, "input", input, round_mode, dst_type, scale_alg)


def check_grouped(
    x: Tensor,
    group_index: Tensor,
    round_mode: str,
    dst_type: int,
    blocksize: int,
    scale_alg: int | None,
    **_: object,
) -> None:
    op = "grouped_dynamic_mx_quant"
    quantized.check_input(op, "x", x, 2, 2)
    _check_cast(op, "x", x, round_mode, dst_type, scale_alg)
    if blocksize != MX_BLOCK:
        raise RuntimeError(f"{op}: blocksize is {blocksize}, but must be {MX_BLOCK}")
    quantized.check_group_index(op, group_index, x)


def result_shapes(shape: Sequence[int], form: Format) -> tuple[list[int], list[int]]:
    """Of the codes and the scales, for blocks of the usual size along the last dim."""
    *leading, length = shape
    return [*leading, length // form.per_element], [*leading, count_blocks(length, MX_PAIR), 2]


def _check_cast(
    op: str, name: str, x: Tensor, round_mode: str, dst_type: int, scale_alg: int | None
) -> None:
    form = quantized.check_format(op, "dst_type", dst_type, formats.MX)
    quantized.check_round_mode(op, form, round_mode)
    quantized.check_packing(op, name, x.shape[-1], form)
    if scale_alg == 1 and form not in formats.FLOAT8:
        raise RuntimeError(f"{op}: scale_alg is 1, but must be 0 for {form.name}")
