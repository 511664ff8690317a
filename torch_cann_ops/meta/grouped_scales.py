"""Checks of the formats of ``grouped_matmul``'s operands, and of their scales and biases."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import formats
from ..formats import MX_BLOCK, MX_PAIR
from .common import FLOAT_DTYPES, check_tensor, count_blocks, known, require
from .products import (
    SCALE_DTYPES,
    DtypeName,
    Encoding,
    check_encoding,
    check_mx,
    check_partners,
    check_scale,
    require_shape,
)

OP = "grouped_matmul"
#: The side of a block with a float scale. The op has no argument for it.
_BLOCK = 128


class Operands(NamedTuple):
    """The op's lists of tensors. One that was not given is empty."""

    x: Sequence[Tensor]
    weight: Sequence[Tensor]
    bias: Sequence[Tensor]
    scale: Sequence[Tensor]
    antiquant_scale: Sequence[Tensor]
    antiquant_offset: Sequence[Tensor]
    per_token_scale: Sequence[Tensor]

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Operands":
        return cls(*(arguments[name] or () for name in cls._fields))

    @property
    def weight_scale(self) -> Sequence[Tensor]:
        return self.scale or self.antiquant_scale


def is_stacked(weight: Sequence[Tensor]) -> bool:
    """Whether one tensor holds every group's matrix, so that the other lists hold one too."""
    return len(weight) == 1 and weight[0].dim() == 3


def check_formats(
    operands: Operands,
    x_dtype: DtypeName,
    weight_dtype: DtypeName,
    scale_dtype: DtypeName,
    per_token_scale_dtype: DtypeName,
    **_: Any,
) -> tuple[Encoding, Encoding]:
    """The encodings of ``x`` and ``weight``, as yet without blocks."""
    x, weight = operands.x[0], operands.weight[0]
    if weight.dtype == torch.float32 != x.dtype and operands.antiquant_scale:
        raise NotImplementedError(
            f"{OP}: weight[0] holds 4-bit codes in float32, which this twin lacks"
        )
    left = check_encoding(OP, "x[0]", x, "x_dtype", x_dtype)
    right = check_encoding(OP, "weight[0]", weight, "weight_dtype", weight_dtype)
    if left.form:
        check_partners(OP, "weight[0]", left.form, right.form)
        is_mixed = right.form is not None and right.form.bits < left.form.bits
        taken = (
            "antiquant_scale" if is_mixed and not operands.scale else "scale",
            "per_token_scale",
        )
    elif right.form:
        taken = ("antiquant_scale", "antiquant_offset")
    else:
        check_tensor(OP, "weight[0]", weight, (x.dtype,))
        taken = ("", "")
    for name in ("scale", "antiquant_scale", "antiquant_offset", "per_token_scale"):
        if getattr(operands, name) and name not in taken:
            raise RuntimeError(
                f"{OP}: {name} is given, but an x of {x.dtype} and a weight of {weight.dtype} take "
                f"{' and '.join(taken) if right.form else 'none'}"
            )
    if left.form:
        _check_scale_dtypes(operands, left, scale_dtype, per_token_scale_dtype)
    for scale in operands.antiquant_scale[:1]:
        check_tensor(
            OP, "antiquant_scale[0]", scale, (*FLOAT_DTYPES, torch.uint8, torch.float8_e8m0fnu)
        )
    for offset in operands.antiquant_offset[:1]:
        check_tensor(OP, "antiquant_offset[0]", offset, FLOAT_DTYPES)
    return left, right


def _check_scale_dtypes(
    operands: Operands, left: Encoding, scale_dtype: DtypeName, per_token_scale_dtype: DtypeName
) -> None:
    is_mx = any(scale.itemsize == 1 for scale in operands.antiquant_scale) or any(
        check_scale(OP, "scale", scale, scale_dtype, SCALE_DTYPES) for scale in operands.scale[:1]
    )
    tokens_are_mx = any(
        check_scale(
            OP, "per_token_scale", scale, per_token_scale_dtype, (torch.float32, torch.float64)
        )
        for scale in operands.per_token_scale
    )
    check_mx(OP, "per_token_scale", left.form, tokens_are_mx, is_mx)
    if operands.antiquant_scale and not is_mx:
        raise RuntimeError(f"{OP}: antiquant_scale must be E8M0 beside a quantised x")
    if len(operands.per_token_scale) > len(operands.x):
        raise RuntimeError(f"{OP}: per_token_scale has more tensors than x, but must have as many")


def check_row_scales(
    operands: Operands, left: Encoding, right: Encoding
) -> tuple[Encoding, Encoding]:
    """Check the shapes for groups of rows, and return the encodings with their blocks."""
    weight, scales, tokens = operands.weight, operands.weight_scale, operands.per_token_scale
    for name in ("bias", "scale", "antiquant_scale", "antiquant_offset"):
        if (count := len(getattr(operands, name))) not in (0, len(weight)):
            raise RuntimeError(
                f"{OP}: {name} has {count} tensors, but must have as many as weight, {len(weight)}"
            )
    rank = scales[0].dim() - is_stacked(weight) if scales else 0
    is_mx = bool(scales) and scales[0].itemsize == 1
    if is_mx and operands.antiquant_offset:
        raise RuntimeError(f"{OP}: antiquant_offset is given, but an E8M0 scale takes none")
    if is_mx:
        left, right = _with_mx_blocks(left, right)
    elif scales and left.form is None:
        right = right._replace(block=(_weight_only_depth(right, weight[0], scales[0], rank), 1))
    elif rank == 2 and tokens:
        check_tensor(OP, "scale[0]", scales[0], (torch.float32, torch.float64))
        left, right = left._replace(block=(1, _BLOCK)), right._replace(block=(_BLOCK, _BLOCK))

    for index, matrix in enumerate(weight):
        *groups, k, n = right.shape_of(matrix)
        shapes: list[tuple[int, ...]] = [(n,), (1,), ()]
        if right.block and left.form is None and not is_mx and rank < 2:
            shapes = [(n,)]
        elif right.block:
            shapes = [(count_blocks(k, right.block[0]), count_blocks(n, right.block[1]))]
            shapes = [(count_blocks(k, MX_PAIR), n, 2), *shapes] if is_mx else shapes
        for name in ("scale", "antiquant_scale", "antiquant_offset", "bias"):
            wanted = [(*groups, *shape) for shape in ([(n,)] if name == "bias" else shapes)]
            for tensor in getattr(operands, name)[index : index + 1]:
                require_shape(OP, f"{name}[{index}]", tensor, *wanted, why="to suit the weight")

    for scale in tokens:
        m, k = left.shape_of(operands.x[0])
        count = weight[0].shape[0] if is_stacked(weight) else len(weight)
        shapes = [(m,), (count,), (count, 1)]
        if left.block:
            shapes = [(m, count_blocks(k, MX_PAIR), 2) if is_mx else (m, count_blocks(k, _BLOCK))]
        require_shape(OP, "per_token_scale[0]", scale, *shapes, why="to suit x and scale")
    return left, right


def _with_mx_blocks(left: Encoding, right: Encoding) -> tuple[Encoding, Encoding]:
    if right.form not in formats.MX:
        raise RuntimeError(f"{OP}: antiquant_scale is E8M0, which needs a weight in FP8 or FP4")
    return left._replace(block=left.form and (1, MX_BLOCK)), right._replace(block=(MX_BLOCK, 1))


def _weight_only_depth(right: Encoding, weight: Tensor, scale: Tensor, rank: int) -> int:
    """How many rows of the weight share a scale."""
    k, count = right.shape_of(weight)[-2], scale.shape[-2] if rank == 2 else 1
    require(
        count > 0 and k > 0 and k % count == 0,
        lambda: f"{OP}: antiquant_scale[0] has {count} rows, which must divide K, {k}",
    )
    return k // count


def check_depth_scales(
    operands: Operands, left: Encoding, right: Encoding, groups: int
) -> tuple[Encoding, Encoding]:
    """As ``check_row_scales``, for groups along K."""
    (m, k), (_, n) = left.shape_of(operands.x[0]), right.shape_of(operands.weight[0])
    if len(operands.scale) > 1:
        raise RuntimeError(f"{OP}: scale has {len(operands.scale)} tensors, but must have one")
    shapes: dict[str, list[tuple[int, ...]]] = {
        "scale": [(groups, n), (groups, 1), (groups,)],
        "per_token_scale": [(groups, m), (groups, 1), (groups,)],
    }
    for scale in operands.scale:
        if scale.itemsize == 1:
            pairs = k // MX_PAIR + groups
            shapes = {"scale": [(pairs, n, 2)], "per_token_scale": [(m, pairs, 2)]}
            left, right = _with_mx_blocks(left, right)
        elif scale.dim() == 2 and k >= _BLOCK and known(scale.shape[0] == k // _BLOCK + groups):
            raise NotImplementedError(
                f"{OP}: scale is for blocks of {_BLOCK}, which this twin lacks for group_type 2"
            )
    for name, wanted in shapes.items():
        for tensor in getattr(operands, name):
            require_shape(OP, f"{name}[0]", tensor, *wanted, why=f"for {groups} groups along K")
    return left, right
