"""Checks that the matrix products share, and what they learn of a quantised operand."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .. import formats
from ..formats import E2M1, E4M3FN, E5M2, E8M0, FLOAT4, HIFLOAT8, INT4, INT8, Format
from .common import FLOAT_DTYPES, check_tensor, either, known, require
from .quantized import check_format

DtypeName = int | torch.dtype | None
#: How many rows and columns of a matrix share a scale.
Block = tuple[int, int]

#: Each holds the top 19 bits of a float32 scale, and an offset: ``npu_trans_quant_param``.
PACKED_SCALE_DTYPES = (torch.int64, torch.uint64)
SCALE_DTYPES = (torch.float32, torch.bfloat16, torch.float64, *PACKED_SCALE_DTYPES)
#: Those that a tensor of codes may have.
CODE_DTYPES = (torch.int8, torch.float8_e4m3fn, torch.float8_e5m2)

_FP8 = (E4M3FN, E5M2)
_PARTNERS = {
    INT8: (INT8,),
    E4M3FN: (*_FP8, E2M1),
    E5M2: _FP8,
    HIFLOAT8: (HIFLOAT8,),
    **dict.fromkeys(FLOAT4, FLOAT4),
}
#: By the dtype, by its number in an ``int`` argument (c10::ScalarType), and by torch_npu's.
_PLAIN_DTYPES: dict[DtypeName, torch.dtype] = {
    name: dtype
    for dtype, scalar_type, number in (
        (torch.float32, 6, 256),
        (torch.float16, 5, 257),
        (torch.bfloat16, 15, 283),
        (torch.float64, 7, 267),
        (torch.int8, 1, 258),
        (torch.int32, 3, 259),
        (torch.int64, 4, 265),
        (torch.uint64, 29, 266),
    )
    for name in tuple[DtypeName, ...]((dtype, scalar_type, number))
}


class Encoding(NamedTuple):
    """How the matrices of an operand are stored."""

    form: Format | None = None  # None for plain floats
    #: Codes of 4 bits share a byte with their neighbour in memory: here, the one in the next row.
    transposed: bool = False
    #: None if no scale applies before the product.
    block: Block | None = None

    def shape_of(self, stored: Tensor) -> list[int]:
        shape = [*stored.shape]
        if self.form and len(shape) >= 2:
            shape[-1 - self.transposed] *= self.form.per_element
        return shape


def is_transposed(tensor: Tensor, dim: int = -2) -> bool:
    """Whether ``dim`` and the next are swapped in memory, as torch_npu tells."""
    inner, outer = tensor.stride(dim), tensor.stride(dim + 1)
    is_single = known(tensor.shape[dim] == 1) and known(tensor.shape[dim + 1] == 1)
    return known(inner > 0) and known(outer == inner * tensor.shape[dim]) and not is_single


def check_encoding(op: str, name: str, tensor: Tensor, option: str, given: DtypeName) -> Encoding:
    """From the tensor's dtype, unless the argument called ``option`` names what its bytes hold."""
    check_tensor(op, name, tensor)
    form = formats.BY_TORCH_NPU_TYPE.get(tensor.dtype if given is None else given)
    if tensor.dtype == torch.int32 or form == INT4:
        raise NotImplementedError(f"{op}: {name} holds 4-bit codes in int32, which this twin lacks")
    if tensor.dtype in FLOAT_DTYPES and _PLAIN_DTYPES.get(given, given) in (None, tensor.dtype):
        return Encoding()
    if given is not None:
        form = check_format(op, option, given, _PARTNERS)
    if form is None or form == E8M0:
        raise RuntimeError(
            f"{op}: {name} has dtype {tensor.dtype}, which is no operand's format. If it holds "
            f"HiFloat8 or FP4, say so in {option}"
        )
    if tensor.itemsize != 1:
        raise RuntimeError(
            f"{op}: {name} has dtype {tensor.dtype}, but must be bytes, as {option} is {form.name}"
        )
    return Encoding(form, tensor.dim() >= 2 and is_transposed(tensor))


def check_partners(op: str, name: str, x: Format, weight: Format | None) -> None:
    if weight not in _PARTNERS[x]:
        raise RuntimeError(
            f"{op}: {name} holds {weight.name if weight else 'floats'}, but must hold "
            f"{either([form.name for form in _PARTNERS[x]])} to be multiplied with {x.name}"
        )


def check_scale(
    op: str, name: str, scale: Tensor, given: DtypeName, dtypes: Collection[torch.dtype]
) -> bool:
    """Whether the scale is E8M0. Otherwise it has one of the dtypes. ``given`` may name either."""
    check_tensor(op, name, scale)
    if _PLAIN_DTYPES.get(given, given) not in (None, scale.dtype):
        check_format(op, f"{name}_dtype", given, (E8M0,))
        check_tensor(op, name, scale, (torch.uint8, torch.int8, torch.float8_e8m0fnu))
        return True
    if scale.dtype == torch.uint8:
        raise RuntimeError(f"{op}: {name} is uint8, which needs {name}_dtype=torch.float8_e8m0fnu")
    check_tensor(op, name, scale, (*dtypes, torch.float8_e8m0fnu))
    return scale.dtype == torch.float8_e8m0fnu


def check_mx(op: str, name: str, x: Format | None, x_is_mx: bool, weight_is_mx: bool) -> None:
    """MX scales are on both operands or on neither. ``name`` is that of the scale of ``x``."""
    if x_is_mx != weight_is_mx:
        raise RuntimeError(f"{op}: {name} and the weight's scale must both be E8M0, or neither")
    if x_is_mx and x not in formats.MX:
        raise RuntimeError(f"{op}: {name} is E8M0, which needs operands in E4M3FN, E5M2 or FP4")


def check_bias(op: str, name: str, bias: Tensor, is_integer: bool, result: torch.dtype) -> None:
    """``is_integer`` tells whether the product is added up in int32."""
    floats = FLOAT_DTYPES if result.is_floating_point else ()
    check_tensor(op, name, bias, (*floats, torch.int32) if is_integer else floats)


def result_dtype(op: str, given: int | torch.dtype, is_integer: bool) -> torch.dtype:
    dtype = _PLAIN_DTYPES.get(given)
    taken = (*FLOAT_DTYPES, torch.int8, torch.int32) if is_integer else FLOAT_DTYPES
    if dtype is None or dtype not in taken:
        raise RuntimeError(
            f"{op}: output_dtype is {dtype or given}, but must be {either(taken)} here"
        )
    return dtype


def require_rank(op: str, name: str, tensor: Tensor, rank: int, layout: str) -> None:
    if tensor.dim() != rank:
        raise RuntimeError(f"{op}: {name} has shape {[*tensor.shape]}, but must be {layout}")


def require_shape(op: str, name: str, tensor: Tensor, *shapes: Sequence[int], why: str) -> None:
    """Refuse a tensor that has none of the shapes."""

    def message() -> str:
        choices = either(dict.fromkeys(str([*shape]) for shape in shapes))
        return f"{op}: {name} has shape {[*tensor.shape]}, but must have {choices}, {why}"

    candidates = [shape for shape in shapes if len(shape) == tensor.dim()]
    require(bool(candidates), message)
    if not any(has_shape(tensor, shape) for shape in candidates[1:]):
        for length, wanted in zip(tensor.shape, candidates[0], strict=True):
            require(length == wanted, message)


def has_shape(tensor: Tensor, shape: Sequence[int]) -> bool:
    lengths = zip(tensor.shape, shape, strict=False)
    return tensor.dim() == len(shape) and all(known(have == want) for have, want in lengths)
